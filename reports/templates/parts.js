// Small pieces that several views share. Preact sets every value as text, never as markup.

const { html, render, useEffect, useMemo, useRef, useState } = htmPreact;

// Each verdict has a sign of its own, so that none depends on colour.
const SIGNS = {
  pass: "✓", convention: "◇", imprecise: "≈", wrong: "✗", error: "!", crash: "‼", timeout: "…",
  unsupported: "–", undecided: "?",
};
const PAGE_LENGTH = 100;

const grouped = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const own = (table, key) => (table && Object.hasOwn(table, key) ? table[key] : undefined);

const Verdict = ({ verdict, children }) => html`
  <span class="verdict ${verdict}"><b aria-hidden="true">${SIGNS[verdict]}</b>${children ?? verdict}</span>`;

const Status = ({ known }) => html`<span class="badge ${known ? "known" : "new"}">${known ? "known" : "new"}</span>`;

const Reason = ({ reason, url }) => reason && html`
  <p class="reason"><b>Known:</b> ${reason}${" "}
    ${/^https?:\/\//.test(url) ? html`<a href=${url} rel="noreferrer">${url}</a>` : url}</p>`;

const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

// The first items of a long list, and a link to more of them.
function paged(items, view) {
  const limit = Number(view.limit) || PAGE_LENGTH;
  const more = items.length > limit && html`
    <p><a class="button" href=${link(view, { limit: limit * 3 })}>
      Show more (${grouped(limit)} of ${grouped(items.length)} shown)</a></p>`;
  return [items.slice(0, limit), more];
}

function Copyable({ text, label }) {
  const [copied, setCopied] = useState(false);
  const block = useRef();
  async function copy() {
    getSelection().selectAllChildren(block.current); // what is left if the browser refuses
    await navigator.clipboard?.writeText(text).then(() => setCopied(true), () => {});
  }
  return html`
    <div class="copyable">
      <pre ref=${block}>${text}</pre>
      <button onClick=${copy} aria-label="Copy ${label}">${copied ? "Copied" : "Copy"}</button>
    </div>`;
}

// One target's rows in a table cell: its failures, gravest first, and how many conform.
function Tally({ counts, results, href }) {
  if (!counts) return html`<td class="quiet">·</td>`;
  const { verdicts, good, total, fresh, routes } = counts;
  const failures = results.gravestFirst.filter((verdict) => verdicts[verdict]);
  const lone = Object.keys(verdicts).length === 1 && Object.keys(verdicts)[0];
  const idle = ["unsupported", "undecided"].filter((verdict) => verdicts[verdict]);
  const lowered = [...routes].filter((route) => route !== "native").sort();
  const title = Object.entries(verdicts).map(([verdict, count]) => `${count} ${verdict}`).join(", ");
  const counted = (verdict) => html`
    <${Verdict} verdict=${verdict}>${lone && total === 1 ? "" : `${grouped(verdicts[verdict])} `}${verdict}<//> `;
  return html`
    <td class="tally ${failures[0] ?? (good ? "pass" : "unsupported")}">
      <a href=${href} title=${title}>
        ${failures.map(counted)}
        ${fresh > 0 && html`<${Status} known=${false} /> `}
        ${good > 0 && html`
          <${Verdict} verdict=${verdicts.pass ? "pass" : "convention"}>${grouped(good)}/${grouped(total)}<//> `}
        ${!good && !failures.length && idle.map(counted)}
        ${lowered.length > 0 && html`
          <span class="quiet small">${routes.has("native") ? "partly " : ""}${lowered.join(", ")}</span>`}
      </a>
    </td>`;
}

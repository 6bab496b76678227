// Small pieces that several views share. Preact sets every value as text, never as markup.

const { html, render, useEffect, useLayoutEffect, useMemo, useRef, useState } = htmPreact;

// Each verdict has a sign of its own, so that none depends on colour.
const SIGNS = {
  pass: "✓", convention: "◇", imprecise: "≈", wrong: "✗", error: "!", crash: "‼", timeout: "…",
  unsupported: "–", undecided: "?",
};
const ROUTES = ["native", "composed", "derived"];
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

// One target's rows in a table cell: its failures, gravest first, and how many conform by each route.
function Tally({ counts, results, href }) {
  if (!counts) return html`<td class="quiet">·</td>`;
  const { verdicts, total, fresh, routes } = counts;
  const failures = results.gravestFirst.filter((verdict) => verdicts[verdict]);
  const best = ["pass", "convention"].find((verdict) => verdicts[verdict]);
  const named = best || failures.length ? failures : Object.keys(verdicts);
  const title = Object.entries(verdicts).map(([verdict, count]) => `${count} ${verdict}`).join(", ");
  const share = (route) => routes[route] && html`
    <span class="whole">
      ${best && html`<${Verdict} verdict=${routes[route].good ? best : "unsupported"}>
        ${grouped(routes[route].good)}/${grouped(routes[route].total)}<//>`}
      ${route !== "native" && html` <span class="quiet small">${route}</span>`}
    </span> `;
  const mostlyGood = 2 * ((verdicts.pass ?? 0) + (verdicts.convention ?? 0)) >= total;
  return html`
    <td class="tally ${failures[0] ?? (mostlyGood ? "pass" : "unsupported")}">
      <a href=${href} title=${title}>
        ${fresh > 0 && html`<${Status} known=${false} /> `}
        ${named.map((verdict) => html`
          <${Verdict} verdict=${verdict}>${total > 1 && `${grouped(verdicts[verdict])} `}${verdict}<//> `)}
        ${ROUTES.map(share)}
      </a>
    </td>`;
}

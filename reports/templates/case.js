// One case: every target's verdicts, then the evidence for each discrepancy.

function quoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function commandFor(results, item, target, file) {
  const selector = own(results.selectors, target) ?? ["--target", target];
  if (item.suite === "model" && !file) return null; // its inputs came from the nodes before it
  const words = target === "reference"
    ? ["run", ...(file ? [file] : ["--suite", item.suite]), "-k", item.id, ...selector]
    : ["repro", item.id, ...selector, ...(file ? ["--file", file] : [])];
  return ["conformance", ...words].map(quoted).join(" ");
}

function CaseView({ results, view }) {
  const item = useMemo(() => results.cases.find(({ id }) => id === view.case), [view.case]);
  const [details, setDetails] = useState(); // undefined while loading
  const heading = useRef();
  const failing = item?.rows.filter((row) => row.failing) ?? [];
  useEffect(() => {
    heading.current?.focus({ preventScroll: true });
    if (failing.length) loadDetails(view.case).then(setDetails);
  }, []);
  const back = html`<p><a href=${link(view, { case: "", on: "", output: "" })}>← Back to the list</a></p>`;
  if (!item) return html`${back}<${Empty}>This run has no case ${view.case}.<//>`;
  const isAsked = (row) => (row.target === view.on) * 2 + (row.target === view.on && row.output === view.output);
  const byTarget = groupBy(failing.toSorted((a, b) => isAsked(b) - isAsked(a)), (row) => row.target);
  return html`
    <article>
      ${back}
      <h2 tabindex="-1" ref=${heading}>${item.id}</h2>
      <p class="quiet">${[item.op, item.dtype, `suite ${item.suite}`, details?.source].filter(Boolean).join(" · ")}</p>
      ${details?.program && html`<pre class="program">${details.program}</pre>`}
      <${Verdicts} results=${results} item=${item} />
      ${details === null && html`
        <p class="notice">The page had no room for this case's numbers. They are in discrepancies.csv,
          and a run of this case alone shows them.</p>`}
      ${details?.curves?.map((picture) => html`<${Picture} picture=${picture} />`)}
      ${details !== undefined && [...byTarget].map(([target, rows]) => html`
        <${Evidence} key=${target} ...${{ results, item, target, rows, details }} />`)}
      ${details?.inputs && html`
        <h3>Inputs</h3>
        <table class="inputs">${Object.entries(details.inputs).map(([name, values]) => html`
          <tr><th scope="row"><code>${name}</code></th><td><code>${values}</code></td></tr>`)}</table>`}
    </article>`;
}

function Verdicts({ results, item }) {
  const outputs = groupBy(item.rows, (row) => row.output);
  const targets = results.targets.filter((target) => item.rows.some((row) => row.target === target));
  const cell = (row) => (row ? html`
    <td>
      <${Verdict} verdict=${row.verdict} /> ${row.cause}${" "}
      ${row.route !== "native" && html`<span class="quiet small">${row.route}</span>`}
      ${row.detail && html`<div class="quiet small">${row.detail}</div>`}
    </td>` : html`<td class="quiet">·</td>`);
  return html`
    <div class="scroll" tabindex="0"><table class="verdicts">
      <thead><tr><th>Output</th>${targets.map((target) => html`<th>${target}</th>`)}</tr></thead>
      <tbody>${[...outputs].map(([output, rows]) => html`
        <tr>
          <th scope="row"><code>${output}</code> <span class="quiet small">${rows[0].kind}</span></th>
          ${targets.map((target) => cell(rows.find((row) => row.target === target)))}
        </tr>`)}
      </tbody>
    </table></div>`;
}

function Evidence({ results, item, target, rows, details }) {
  const command = commandFor(results, item, target, details?.file);
  const script = own(details?.scripts, target);
  return html`
    <section class="evidence">
      <h3>On ${target}</h3>
      ${rows.map((row, n) => html`<${Discrepancy} row=${row} details=${details} first=${n === 0} />`)}
      ${command && html`
        <h4>Reproduce</h4>
        <${Copyable} text=${command} label="the command" />`}
      ${script ? html`
        <details><summary>Standalone script</summary><${Copyable} text=${script} label="the script" /></details>`
      : command && target !== "reference" && html`
        <p class="quiet small">This prints a standalone script that needs only the framework.</p>`}
    </section>`;
}

function Discrepancy({ row, details, first }) {
  const [open, setOpen] = useState(first);
  const [, , detail, reason, url] =
    details?.rows.find(([target, output]) => target === row.target && output === row.output) ?? [];
  const [worst, picture] = ["worst", "pictures"].map((part) => own(own(details?.[part], row.target), row.output));
  return html`
    <details class="discrepancy" open=${open} onToggle=${(event) => setOpen(event.target.open)}>
      <summary>
        <code>${row.output}</code> <${Verdict} verdict=${row.verdict} /> ${row.cause} <${Status} known=${row.known} />
      </summary>
      <p class="detail">${detail}</p>
      <${Reason} reason=${reason} url=${url} />
      ${worst && html`<${Worst} elements=${worst} />`}
      ${open && picture && html`<${Picture} picture=${picture} />`}
    </details>`;
}

// The digits from the first that differs are marked, since the eye does not find them.
function Against({ text, expected }) {
  const exponent = (number) => number.split("e")[1];
  let same = 0;
  while (same < text.length && text[same] === expected[same]) same++;
  if (exponent(text) !== exponent(expected) || text.indexOf(".") !== expected.indexOf(".")) same = 0;
  return html`${text.slice(0, same)}<mark>${text.slice(same)}</mark>`;
}

function Worst({ elements }) {
  const [inputs, others] = ["inputs", "others"].map((part) => Object.keys(elements[0][part] ?? {}));
  return html`
    <div class="scroll" tabindex="0"><table class="worst">
      <thead><tr>${["index", ...inputs, "expected", "got", "bound", ...others.map((name) => `${name} gave`)].map(
        (name) => html`<th>${name}</th>`)}</tr></thead>
      <tbody>${elements.map((element) => html`
        <tr>
          <td>[${element.index.join(", ")}]</td>
          ${inputs.map((name) => html`<td>${element.inputs[name]}</td>`)}
          <td>${element.expected}</td>
          <td><${Against} text=${element.got} expected=${element.expected} /></td>
          <td>± ${element.bound}</td>
          ${others.map((name) => html`<td>${element.others[name]}</td>`)}
        </tr>`)}
      </tbody>
    </table></div>`;
}

// The lists: faults, operators, cases and conventions. Each gets the cases that pass the filters.

const caseLink = (view, id, row = {}) => link(view, { case: id, on: row.target, output: row.output, limit: view.limit });

function Faults({ results, view, found }) {
  const seen = new Map(); // by rank
  for (const { item, matched } of found) {
    for (const row of matched) {
      if (!row.failing) continue;
      if (!seen.has(row.fault)) seen.set(row.fault, { item, row, ids: new Set(), dtypes: new Set() });
      seen.get(row.fault).ids.add(item.id);
      seen.get(row.fault).dtypes.add(item.dtype);
    }
  }
  if (!seen.size) return html`<${Empty}>No discrepancy among these cases.<//>`;
  const [shown, more] = paged([...seen].sort(([a], [b]) => a - b), view);
  return html`
    <ol class="faults">${shown.map(([rank, where]) => html`
      <${Fault} key=${rank} fault=${results.faults[rank]} ...${{ rank, where, view }} />`)}</ol>
    ${more}`;
}

function Fault({ fault, rank, where, view }) {
  // Its usual example may have been filtered out.
  const usual = where.ids.has(fault.case);
  const example = usual ? caseLink(view, fault.case, fault) : caseLink(view, where.item.id, where.row);
  return html`
    <li class=${fault.verdict}>
      <div class="headline">
        <${Status} known=${fault.known} />
        <a class="title" href=${example}><b>${fault.op.replaceAll("+", " + ")}</b> ${fault.kind} on ${fault.target}</a>
        <span><${Verdict} verdict=${fault.verdict} /> ${fault.cause}</span>
        <span class="extent quiet small">
          ${[fault.ordinary ? "ordinary inputs" : "extreme inputs only", ...where.dtypes].join(" · ")}
          ${fault.route !== "native" && ` · ${fault.route}`}${" · "}
          <a href=${link(view, { view: "cases", fault: String(rank) })}>${plural(where.ids.size, "case")}</a>
        </span>
      </div>
      ${usual && html`<p class="detail clipped">${fault.detail}</p>`}
      <${Reason} reason=${fault.reason} url=${fault.link} />
    </li>`;
}

// Things down, targets across. `lines` has the name, cases and link of each.
function Matrix({ results, view, heading, lines, cellLink }) {
  const [shown, more] = paged(lines, view);
  const ran = new Set(results.outcomes.map((row) => row.target));
  const targets = results.targets.filter((name) => ran.has(name) && (!view.target || name === view.target));
  return html`
    <div class="scroll" tabindex="0"><table class="matrix">
      <thead><tr><th>${heading}</th>${targets.map((target) => html`<th>${target}</th>`)}</tr></thead>
      <tbody>${shown.map((line) => {
        const counts = tally(line.found);
        return html`
          <tr key=${line.name}>
            <th scope="row"><a href=${line.href}>${line.name}</a> <span class="quiet small">${line.note}</span></th>
            ${targets.map((target) => html`
              <${Tally} results=${results} counts=${counts.get(target)} href=${cellLink(line, target)} />`)}
          </tr>`;
      })}</tbody>
    </table></div>
    ${more}`;
}

function Cases({ results, view, found }) {
  const lines = found.map((one) => ({
    name: one.item.id,
    note: results.isModel ? one.item.op : "",
    found: [one],
    get href() { return caseLink(view, one.item.id); },
  }));
  const cellLink = (line, target) => caseLink(view, line.name, { target });
  return html`<${Matrix} heading="Case" ...${{ results, view, lines, cellLink }} />`;
}

// Opens from operators into one operator's dtypes, and from a dtype into its cases.
function Operators({ results, view, found }) {
  if (view.op && view.dtype) return html`<${Cases} ...${{ results, view, found }} />`;
  const level = view.op ? "dtype" : "op";
  const isChain = (name) => name.includes("+");
  const lines = [...groupBy(found, ({ item }) => item[level])]
    .sort(([a], [b]) => isChain(a) - isChain(b) || a.localeCompare(b, "en", { numeric: true }))
    .map(([name, own]) => ({ name, found: own, href: link(view, { [level]: name }) }));
  const cellLink = (line, target) => link(view, { [level]: line.name, target });
  const whole = { ...view, limit: view.limit ?? 3 * PAGE_LENGTH };
  return html`
    <${Matrix} heading=${view.op ? `Dtype of ${view.op}` : "Operator"} view=${whole} ...${{ results, lines, cellLink }} />`;
}

// In a model each node is judged on its own inputs, and the first that fails is where to look.
function FirstWrong({ results, view }) {
  const first = (test) => results.cases.find((item) => item.suite === "model" && item.rows.some(test));
  const isWrong = (row) => row.failing && row.verdict !== "imprecise";
  const test = first(isWrong) ? isWrong : (row) => row.failing;
  const item = first(test);
  if (!item) return null;
  const row = item.rows.find(test);
  return html`
    <p class="notice first-wrong"><b>First ${test === isWrong ? "wrong" : "imprecise"} node:</b>${" "}
      <a href=${caseLink(view, item.id, row)}>${item.id}</a> (${item.op}) on ${row.target}${" "}
      <${Verdict} verdict=${row.verdict} /> ${row.cause} <${Status} known=${row.known} /></p>`;
}

// For each choice, what each target does in the outputs where some target shows it.
function choicesIn(results, found) {
  const choices = new Map();
  const choiceOf = (name) => own(results.conventions, name)?.choice ?? name;
  const isNative = (row) => row.route === "native";
  const named = (row) => (row.verdict === "convention" && isNative(row) ? row.cause.split("+") : []);
  for (const { item, matched } of found) {
    for (const row of matched) {
      for (const choice of named(row).map(choiceOf)) {
        if (!choices.has(choice)) choices.set(choice, { ops: new Set(), targets: new Map() });
        const { ops, targets } = choices.get(choice);
        ops.add(item.op);
        for (const other of item.rows.filter((x) => x.output === row.output)) {
          if (!targets.has(other.target)) targets.set(other.target, { options: new Map(), otherwise: new Set() });
          const { options, otherwise } = targets.get(other.target);
          const option = named(other).find((name) => choiceOf(name) === choice);
          if (option) options.set(option, (options.get(option) ?? new Set()).add(item.op));
          else otherwise.add(isNative(other) ? other.verdict : other.route);
        }
      }
    }
  }
  return [...choices].sort(([a], [b]) => a.localeCompare(b, "en"));
}

function few(names) {
  const all = [...names].sort((a, b) => a.length - b.length);
  return all.slice(0, 3).join(", ") + (all.length > 3 ? ` and ${all.length - 3} more` : "");
}

function Stance({ results, view, choice, target, stance }) {
  if (!stance) return html`<td class="quiet">·</td>`;
  const { options, otherwise } = stance;
  if (!options.size) {
    const failure = results.gravestFirst.find((verdict) => otherwise.has(verdict));
    const passes = otherwise.has("pass") || otherwise.has("convention");
    const lowered = otherwise.has("derived") || otherwise.has("composed");
    const text = passes ? "conforms without it" : lowered ? "no native kernel" : [...otherwise].join(", ");
    return html`<td class="quiet">${failure && !passes ? html`<${Verdict} verdict=${failure} />` : text}</td>`;
  }
  return html`
    <td>${[...options].map(([name, ops]) => html`
      <div>
        <a href=${link(view, { view: "cases", target, cause: name })}>
          <b>${name === choice ? "yes" : name.replace(`${choice}-`, "")}</b></a>
        <div class="small">${name === choice || options.size > 1 ? few(ops) : own(results.conventions, name)?.meaning}</div>
      </div>`)}</td>`;
}

function Conventions({ results, view, found }) {
  const choices = choicesIn(results, found);
  if (!choices.length) return html`<${Empty}>No native result among these cases follows a named convention.<//>`;
  const targets = results.targets.filter((name) => choices.some(([, { targets }]) => targets.has(name)));
  return html`
    <p class="quiet">Where mathematics or a specification leaves a choice: at ties, kinks and singular points.
      None is a fault. Only a framework's own operators and autodiff count here.</p>
    <div class="scroll" tabindex="0"><table class="conventions">
      <thead><tr><th>Choice</th>${targets.map((target) => html`
        <th>${target === "reference" ? "published numbers" : target}</th>`)}</tr></thead>
      <tbody>${choices.map(([choice, { ops, targets: stances }]) => html`
        <tr>
          <th scope="row">${choice}
            <div class="quiet small">${own(results.conventions, choice)?.meaning ?? few(ops)}</div></th>
          ${targets.map((target) => html`<${Stance} stance=${stances.get(target)} ...${{ results, view, choice, target }} />`)}
        </tr>`)}
      </tbody>
    </table></div>`;
}

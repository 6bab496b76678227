// The results: unpacking, filtering and counting them. page.py says how they are packed.

async function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

async function loadResults() {
  const index = await unpack("index");
  const outcomes = index.outcomes.map(
    ([target, output, kind, route, verdict, cause, known, fault, detail]) => (
      { target, output, kind, route, verdict, cause, known, fault, detail, failing: fault >= 0 }
    ),
  );
  const lists = index.lists.map((list) => list.map((number) => outcomes[number]));
  const cases = index.cases.map((id, place) => {
    const [suite, op, dtype] = index.families[index.familyOf[place]];
    return { id, suite, op, dtype, rows: lists[index.listOf[place]] };
  });
  return { ...index, outcomes, cases, isModel: index.families.some(([suite]) => suite === "model") };
}

// A case's program, inputs, worst elements and pictures, or null if the page had no room for them.
async function loadDetails(id) {
  const places = await unpack("places");
  const packet = places.findIndex((ids) => ids.includes(id));
  return packet < 0 ? null : (await unpack(`packet-${packet}`))[places[packet].indexOf(id)];
}

const conforms = (row) => row.verdict === "pass" || row.verdict === "convention";
const isJudged = (row) => row.failing || conforms(row);

// The other frameworks' judged results for one output. The reference holds only published numbers.
const rivals = (row, rows) =>
  rows.filter((x) => x !== row && x.output === row.output && x.target !== "reference" && isJudged(x));

const ROW_FILTERS = {
  target: (row, value) => row.target === value,
  route: (row, value) => row.route === value,
  kind: (row, value) => (value === "gradients" ? row.kind !== "value" : row.kind === value),
  verdict: (row, value) => (value === "discrepancy" ? row.failing : row.verdict === value),
  cause: (row, value) => row.cause.split("+").includes(value),
  fault: (row, value) => row.fault === Number(value),
  new: (row) => row.failing && !row.known,
  disagree: (row, _, rows) =>
    isJudged(row) && row.target !== "reference" &&
    rivals(row, rows).some((x) => x.verdict !== row.verdict || x.cause !== row.cause),
  alone: (row, _, rows) => {
    const others = row.failing ? rivals(row, rows) : [];
    return others.length > 0 && !others.some((x) => x.failing);
  },
};
const CASE_FILTERS = ["op", "dtype", "suite"];
const FILTERS = ["q", ...CASE_FILTERS, ...Object.keys(ROW_FILTERS)];

// The cases that have rows passing the view's filters, each with those rows as `matched`.
function select(results, view) {
  const tests = Object.entries(ROW_FILTERS).filter(([name]) => view[name]);
  const wanted = CASE_FILTERS.filter((name) => view[name]);
  const words = (view.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const passing = new Map(); // cases share their lists of rows, so each list is filtered once
  const found = [];
  for (const item of results.cases) {
    if (wanted.some((name) => item[name] !== view[name])) continue;
    if (!passing.has(item.rows)) {
      const passes = (row) => tests.every(([name, test]) => test(row, view[name], item.rows));
      passing.set(item.rows, item.rows.filter(passes));
    }
    let matched = passing.get(item.rows);
    if (words.length && matched.length) {
      const named = `${item.id} ${item.op} ${item.dtype}`.toLowerCase();
      const left = words.filter((word) => !named.includes(word));
      if (left.length) matched = matched.filter((row) => left.every((w) => textOf(row).includes(w)));
    }
    if (matched.length) found.push({ item, matched });
  }
  return found;
}

const textOf = (row) =>
  (row.text ??= `${row.target} ${row.verdict} ${row.cause} ${row.kind} ${row.detail}`.toLowerCase());

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

// For each target: how many rows have each verdict, how many are new, and how many conform by route.
function tally(found) {
  const byTarget = new Map();
  for (const { matched } of found) {
    for (const row of matched) {
      if (!byTarget.has(row.target)) {
        byTarget.set(row.target, { verdicts: {}, total: 0, fresh: 0, routes: {} });
      }
      const counts = byTarget.get(row.target);
      counts.verdicts[row.verdict] = (counts.verdicts[row.verdict] ?? 0) + 1;
      counts.total += 1;
      counts.fresh += row.failing && !row.known;
      const route = (counts.routes[row.route] ??= { good: 0, total: 0 });
      route.good += conforms(row);
      route.total += 1;
    }
  }
  return byTarget;
}

// The view is the URL's fragment, so that it can be shared and Back works.
const currentView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function link(view, changes) {
  const kept = Object.entries({ ...view, limit: "", ...changes }).filter(([, value]) => value);
  return `#${kept.length ? new URLSearchParams(kept) : "view="}`; // a bare # would scroll to the top
}

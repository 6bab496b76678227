// The tabs and filters, and the view that the URL names.

const VIEWS = new Map([
  ["faults", ["Faults", Faults]],
  ["operators", ["Operators", Operators]],
  ["cases", ["Cases", Cases]],
  ["conventions", ["Conventions", Conventions]],
  ["run", ["Run", null]],
]);

function Filters({ results, view, go }) {
  const set = (name, value, replace) => go(link(view, { [name]: value }), replace);
  const distinct = (position) => [...new Set(results.families.map((family) => family[position]))].sort();
  const menu = (name, label, values) => (values.length > 1 || view[name]) && html`
    <select aria-label=${label} value=${view[name] ?? ""} onChange=${(event) => set(name, event.target.value)}>
      <option value="">${label}: any</option>
      ${values.map((value) => html`<option value=${value}>${value}</option>`)}
    </select>`;
  const box = (name, label) => html`
    <label><input type="checkbox" checked=${Boolean(view[name])}
      onChange=${(event) => set(name, event.target.checked ? "1" : "")} /> ${label}</label>`;
  const chip = (name, text) => view[name] && html`
    <a class="chip" href=${link(view, { [name]: "", ...(name === "op" && { dtype: "" }) })}
      aria-label="Remove the filter ${text}">${text} ×</a>`;
  const fault = results.faults[Number(view.fault)];
  const several = results.targets.filter((name) => name !== "reference").length > 1;
  return html`
    <form class="filters" role="search" onSubmit=${(event) => event.preventDefault()}>
      <input type="search" id="search" aria-label="Search" placeholder="Search cases, operators, causes  ( / )"
        value=${view.q ?? ""} onInput=${(event) => set("q", event.target.value, true)} />
      ${menu("target", "Target", results.targets)}
      ${menu("verdict", "Verdict", ["discrepancy", ...results.verdicts])}
      ${menu("dtype", "Dtype", distinct(2))}
      ${menu("kind", "Kind", ["value", "gradients", "gradient", "second-gradient"])}
      ${menu("route", "Route", ROUTES)}
      ${menu("suite", "Suite", distinct(0))}
      ${box("new", "New")}
      ${several && box("disagree", "Targets disagree")}
      ${several && box("alone", view.target ? "Only this one fails" : "Only one fails")}
      ${chip("op", view.op)} ${chip("cause", view.cause)}
      ${chip("fault", fault ? `${fault.op} ${fault.kind} ${fault.verdict} on ${fault.target}` : "fault")}
      ${FILTERS.some((name) => view[name]) && html`<a href=${link({}, { view: view.view })}>Clear</a>`}
    </form>`;
}

function App({ results }) {
  const [view, setView] = useState(currentView);
  const go = (hash, replace) => {
    history[replace ? "replaceState" : "pushState"](null, "", hash);
    setView(currentView());
  };
  useEffect(() => {
    const follow = () => setView(currentView());
    addEventListener("hashchange", follow);
    follow();
  }, []);
  const home = results.isModel ? "cases" : "faults";
  const name = VIEWS.has(view.view) ? view.view : home;
  const [, View] = VIEWS.get(name);
  const found = useMemo(() => select(results, view), FILTERS.map((filter) => view[filter]));
  useLayoutEffect(() => {
    document.body.dataset.view = view.case ? "case" : name === home ? "home" : name;
    render(html`${[...VIEWS].map(([key, [label]]) => html`
      <a href=${link(view, { view: key, fault: "" })} aria-current=${key === name ? "page" : null}>${label}</a>`)}`,
    document.getElementById("tabs"));
  });
  useKeptPlace(view);
  if (view.case) return html`<${CaseView} key=${[view.case, view.on, view.output].join()} results=${results} view=${view} />`;
  return html`
    ${results.isModel && html`<${FirstWrong} results=${results} view=${view} />`}
    ${View && html`
      <${Filters} results=${results} view=${view} go=${go} />
      <p class="quiet small" role="status">${grouped(found.length)} of ${plural(results.cases.length, "case")}</p>
      ${found.length ? html`<${View} ...${{ results, view, found }} />` : html`<${Empty}>Nothing matches these filters.<//>`}`}`;
}

// A case opens at its top, and closing it returns the keyboard and the eye to its link.
function useKeptPlace(view) {
  const opened = useRef();
  useEffect(() => {
    if (view.case) scrollTo(0, 0);
    else if (opened.current) {
      const links = [...document.querySelectorAll("#app a")];
      links.find((a) => a.hash === opened.current)?.focus();
    }
    opened.current = view.case && location.hash;
  }, [view.case]);
}

// With many targets the list that the scoreboard filters is below the fold.
document.getElementById("scoreboard").addEventListener("click", (event) => {
  if (event.target.closest("a")) setTimeout(() => document.getElementById("search")?.scrollIntoView({ block: "center" }), 50);
});

addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});

document.body.dataset.view = "home";
loadResults().then(
  (results) => render(html`<${App} results=${results} />`, document.getElementById("app")),
  (error) => render(html`<p class="notice">The results could not be read: ${error.message}</p>`, document.getElementById("app")),
);

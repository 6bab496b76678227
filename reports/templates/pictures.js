// The pictures of a discrepancy. runner/pictures.py chooses and thins their numbers.

const numbers = (text) => text.split(" ").map((word) => Number(word.replace("inf", "Infinity")));
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const DARK = matchMedia("(prefers-color-scheme: dark)");

function brief(value) {
  const size = Math.abs(value);
  if (size === 0 || (size >= 1e-3 && size < 1e6)) return String(Number(value.toPrecision(6)));
  return Number(value.toPrecision(3)).toExponential().replace("e+", "e");
}

const axis = (label, more) => ({
  label, stroke: colour("quiet"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false },
  values: (_, ticks) => ticks.map(brief), ...more,
});

// `describe` gives uPlot's options and data. It runs again when the width or the theme changes.
function Plot({ picture, describe, caption }) {
  const holder = useRef();
  useEffect(() => {
    let plot;
    const draw = () => {
      plot?.destroy();
      const [options, data] = describe(picture);
      const size = { width: holder.current.clientWidth, height: 260 };
      plot = new uPlot({ ...size, ...options }, data, holder.current);
    };
    draw();
    addEventListener("resize", draw);
    DARK.addEventListener("change", draw);
    return () => {
      removeEventListener("resize", draw);
      DARK.removeEventListener("change", draw);
      plot.destroy();
    };
  }, [picture]);
  return html`<figure><div ref=${holder} class="plot" /><figcaption>${caption}</figcaption></figure>`;
}

// Inputs that span many decades, of either sign, are spread by their logarithm.
function spread(xs) {
  const sizes = xs.map(Math.abs).filter(Boolean).sort((a, b) => a - b);
  const wide = sizes.length > 1 && sizes.at(-1) / sizes[Math.floor(sizes.length / 4)] > 1e3;
  if (!wide && !(sizes.at(-1) > 1e12 || sizes.at(-1) < 1e-6)) return { to: (x) => x, from: (x) => x };
  const origin = Math.floor(Math.log10(sizes[0])) - 1;
  return {
    to: (x) => (x === 0 ? 0 : Math.sign(x) * (Math.log10(Math.abs(x)) - origin)),
    from: (t) => (t === 0 ? 0 : Math.sign(t) * 10 ** (Math.abs(t) + origin)),
  };
}

// A logarithmic axis has no place for no error or an infinite one, so each gets a line at its end.
function describeErrors({ title, series }) {
  const [xs, errors, bounds, outside] = ["x", "error", "bound", "outside"].map((k) => numbers(series[k]));
  const logs = [...errors, ...bounds].map(Math.log10).filter(Number.isFinite);
  const [least, most] = logs.length ? [Math.min(...logs), Math.max(...logs)] : [0, 0];
  const step = Math.ceil((most - least + 1) / 6);
  const [floor, ceiling] = [Math.floor(least / step) * step - step, Math.ceil(most / step) * step + step];
  const height = (e) => (Number.isNaN(e) ? null : Math.min(Math.max(Math.log10(e), floor), ceiling));
  const label = (t) => (t === floor ? "0" : t === ceiling ? "NaN/∞" : brief(10 ** t));
  const value = (_, t) => (t == null ? "–" : label(t));
  const scale = spread(xs);
  const dots = (name, stroke, size, fill) => (
    { label: name, value, stroke, fill, paths: () => null, points: { show: true, size, stroke, fill } }
  );
  const splits = () => Array.from({ length: (ceiling - floor) / step + 1 }, (_, n) => floor + n * step);
  const options = {
    scales: { x: { time: false, range: padded }, y: { range: [floor - step / 3, ceiling + step / 3] } },
    axes: [
      axis(title, { size: 30, space: 80, values: (_, ticks) => ticks.map((t) => brief(scale.from(t))) }),
      axis("relative error", { size: 60, splits, values: (_, ticks) => ticks.map(label) }),
    ],
    series: [
      { label: title, value: (_, t) => (t == null ? "–" : brief(scale.from(t))) },
      { label: "bound", value, stroke: colour("text"), dash: [5, 4], points: { show: false } },
      dots("inside (small, open)", colour("good"), 5, colour("page")),
      dots("outside (large, solid)", colour("bad"), 9, colour("bad")),
    ],
  };
  const where = (wanted) => errors.map((e, n) => (outside[n] === wanted ? height(e) : null));
  return [options, [xs.map(scale.to), bounds.map(height), where(0), where(1)]];
}

function padded(_, least, most) {
  const margin = (most - least) / 30 || Math.abs(most) / 10 || 1;
  return [least - margin, most + margin];
}

const STROKES = [["solid", []], ["dashed", [8, 4]], ["dotted", [2, 3]]];
const INKS = ["quiet", "link", "warn", "text"];

// `value` gives the height of a curve at each step, or nothing to leave the curve out.
function describeCurves({ series }, label, value) {
  const curves = Object.entries(series).filter(([name]) => name).map(([name, text], n) => {
    const [style, dash] = STROKES[n % STROKES.length];
    const ys = numbers(text).map((y, step) => value(y, step, name));
    return { label: name, style, dash, stroke: colour(INKS[n % INKS.length]), ys };
  }).filter(({ ys }) => ys.some(Number.isFinite));
  const shown = (_, y) => (y == null ? "–" : brief(y));
  const options = {
    scales: { x: { time: false } },
    axes: [axis("step", { size: 30 }), axis(label, { size: 70 })],
    legend: { markers: { dash: (_, n) => curves[n - 1].style } },
    series: [
      { label: "step", value: shown },
      ...curves.map(({ label, stroke, dash }) => ({ label, stroke, dash, width: 2, points: { show: false }, value: shown })),
    ],
  };
  return [options, [numbers(series[""]), ...curves.map(({ ys }) => ys.map((y) => (Number.isFinite(y) ? y : null)))]];
}

const describeSteps = (picture) => describeCurves(picture, picture.title, (y) => y);

// Curves that differ by a percent lie on top of each other, so their distance has its own plot.
function describeDrift(picture) {
  const expected = numbers(picture.series.expected);
  const share = (y, step, name) => (name === "expected" ? NaN : (y - expected[step]) / Math.abs(expected[step]));
  return describeCurves(picture, "relative difference", share);
}

const LEVELS = [
  ["", "exact"], ["·", "inside the bound"], ["+", "up to 10× the bound"], ["×", "up to 1,000×"],
  ["#", "further"], ["N", "NaN or ∞ on one side"],
];

function HeatMap({ picture: { title, series } }) {
  const rows = Object.entries(series);
  const cell = (level) => html`<i class="level-${level}">${LEVELS[level][0]}</i>`;
  const used = LEVELS.map((_, level) => level).filter((level) => rows.some(([, row]) => row.includes(level)));
  return html`
    <figure>
      <div class="heat" role="img" aria-label="Where the errors lie in the output">
        ${rows.map(([start, row]) => html`
          <div>${rows.length > 1 && html`<span>${start}</span>`}${[...row].map(cell)}</div>`)}
      </div>
      <figcaption>
        <span class="heat key">${used.map((level) => html`<span>${cell(level)} ${LEVELS[level][1]}</span>`)}</span>
        Errors in shape ${title}, with the last axis across. A cell shows the worst element in it.
      </figcaption>
    </figure>`;
}

function Picture({ picture }) {
  if (picture.kind === "heat") return html`<${HeatMap} picture=${picture} />`;
  const plot = (describe, caption) => html`<${Plot} picture=${picture} describe=${describe} caption=${caption} />`;
  if (picture.kind === "errors") {
    return plot(describeErrors, `Relative error against ${picture.title}. Points above the dashed bound are outside it.`);
  }
  return html`
    <div class="pair">
      ${plot(describeSteps, `${picture.title} at each step of the loop.`)}
      ${picture.series.expected && plot(describeDrift,
        "The distance from one exact run. Verdicts judge each step from the target's own previous one.")}
    </div>`;
}

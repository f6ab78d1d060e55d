import { uniq } from "es-toolkit";
import { z } from "zod";
import { ConfigError } from "../../core/errors.ts";
import { suggest } from "../../core/nearest.ts";
import { parseConfig } from "../../core/parse-config.ts";
import { type Duration, delay, formatDuration } from "../../core/time.ts";
import { seriesId } from "../grid/series.ts";
import { callFormula } from "./evaluate.ts";
import { AGGREGATES, type Aggregate, type AnySeries, type DerivedSeries, type Formula } from "./model.ts";

/** A series' id, or with `ago` that series as it was so long before. `raw` leaves out its decimals. */
export type DerivedInput = string | { series: string; ago?: Duration; raw?: boolean };

/** In `defineConfig`, `Name` is inferred from the inputs of all the formulas together. */
export interface DerivedConfig<Name extends string = string> {
  id: string;
  /** By the name that `value` knows each by. */
  inputs: { [One in Name]?: DerivedInput };
  /** Gets the inputs in whole units. It must depend on nothing else, since it runs whenever the series is read. */
  // biome-ignore lint/suspicious/noExplicitAny: a formula names its own inputs, which a plain `string` cannot list
  value(inputs: string extends Name ? any : Record<Name, number>): number | null | undefined;
  /** What stands for a longer period. Default `"last"`; give `"sum"` for a flow, such as a volume in dollars. */
  agg?: Aggregate;
  unit?: string;
  description?: string;
}

/** Everything that reads a derived series recurses through its inputs. */
const MAX_DEPTH = 100;

const INPUT_HINT = 'expected a series\' id, or { series: "id", ago: "7d" }';

const input = z.preprocess(
  (given) => (typeof given === "string" ? { series: given } : given),
  z.strictObject({ series: z.string(INPUT_HINT), ago: delay.default(0), raw: z.boolean().default(false) }, INPUT_HINT),
);

const schema = z.array(
  z.strictObject({
    id: seriesId,
    inputs: z
      .record(z.string(), input, 'expected series by name, such as { price: "eth.price" }')
      .refine((inputs) => Object.keys(inputs).length > 0, "expected at least one input"),
    value: z.custom<Formula>(
      (value) => typeof value === "function" && value.constructor.name !== "AsyncFunction",
      "expected a function that is not async, such as ({ a, b }) => a * b",
    ),
    agg: z.enum(AGGREGATES, `expected one of ${AGGREGATES.join(", ")}`).default("last"),
    unit: z.string().optional(),
    description: z.string().optional(),
  }),
  "expected a list of { id, inputs, value }",
);

function* inputProblems({ inputs, interval }: DerivedSeries): Generator<string> {
  for (const { name, series, ago, raw } of inputs) {
    if (raw && series.kind === "derived") yield `inputs.${name}.raw is set, but ${series.id} has no raw integers`;
    const own = `${series.id} has a point every ${formatDuration(series.interval)}`;
    if (ago % series.interval !== 0) {
      yield `inputs.${name}.ago is ${formatDuration(ago)}, but ${own}: use a multiple of that`;
    }
    if (interval % series.interval !== 0) {
      yield `inputs.${name}: the grids do not meet, since ${own}, and another input every ${formatDuration(interval)}. ` +
        "Make the longest interval a multiple of the others";
    }
  }
}

/** A config may never meet the compiler, and a misspelt input would leave every point without a value. So the formula is tried. */
function* formulaProblems({ inputs, formula }: DerivedSeries): Generator<string> {
  const names = inputs.map(({ name }) => name);
  const unknown = new Set<string>();
  const get = (ones: Record<string, number>, name: string) => {
    if (typeof name === "string" && !(name in ones)) unknown.add(name);
    return ones[name];
  };
  const ones = Object.fromEntries(names.map((name) => [name, 1]));
  // A name with a default is no mistake.
  if (typeof callFormula(formula, new Proxy(ones, { get })) === "number") return;
  for (const name of unknown) yield `value uses ${name}, which is not among its inputs. ${suggest(name, names)}`;
}

const tooDeep = (id: string) =>
  new ConfigError(`${id} is derived in over ${MAX_DEPTH} steps, which is the limit: merge some of the formulas.`);

/** Links each derived series to its inputs, or throws a `ConfigError` that lists what is wrong. */
export function resolveDerived(given: unknown, stored: ReadonlyMap<string, AnySeries>): DerivedSeries[] {
  const configs = parseConfig(schema, given, "derived");
  const problems: string[] = [];
  const resolved = new Map<number, DerivedSeries | null>();
  const places = new Map(configs.map(({ id }, index) => [id, index]));
  const depths = new Map<string, number>();

  /** Null if it, or an input, has a problem. `users` are the ids that are waiting for it. */
  function resolve(index: number, users: readonly string[]): DerivedSeries | null {
    if (resolved.has(index)) return resolved.get(index) ?? null;
    const { id, inputs: named, value, agg, unit = null, description = null } = configs[index] as (typeof configs)[0];
    const path = [...users, id];
    const refuse = (problem: string) => void problems.push(`derived[${index}] (${id}).${problem}`);

    const inputs = Object.entries(named).flatMap(([name, { series: wanted, ...options }]) => {
      const place = places.get(wanted) ?? -1;
      let series: AnySeries | null | undefined = stored.get(wanted);
      if (!series && place < 0) {
        const known = [...stored.keys(), ...configs.map((other) => other.id)];
        refuse(`inputs.${name}: there is no series ${wanted}. ${suggest(wanted, known)}`);
      } else if (!series && path.includes(wanted)) {
        refuse(`inputs.${name} makes a cycle: ${[...path.slice(path.indexOf(wanted)), wanted].join(" needs ")}`);
      } else if (!series && path.length >= MAX_DEPTH) {
        throw tooDeep(path[0] as string);
      } else {
        series ??= resolve(place, path);
      }
      return series ? [{ name, series, ...options }] : [];
    });
    resolved.set(index, null);
    if (inputs.length < Object.keys(named).length) return null;

    const depth = 1 + inputs.reduce((most, { series }) => Math.max(most, depths.get(series.id) ?? 0), 0);
    if (depth > MAX_DEPTH) throw tooDeep(id);
    depths.set(id, depth);

    const series: DerivedSeries = {
      kind: "derived",
      id,
      source: null,
      sources: uniq(inputs.flatMap((one) => one.series.sources)),
      interval: Math.max(...inputs.map((one) => one.series.interval)),
      decimals: null,
      agg,
      unit,
      description,
      inputs,
      formula: value,
    };
    for (const problem of [...inputProblems(series), ...formulaProblems(series)]) refuse(problem);
    resolved.set(index, series);
    return series;
  }

  const derived = configs.flatMap((_, index) => resolve(index, []) ?? []);
  if (problems.length > 0) throw new ConfigError(problems.join("\n"));
  return derived;
}

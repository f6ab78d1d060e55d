/** An uploaded table, and what Dune demands of its rows. */
import { csvParseRows } from "d3-dsv";
import { z } from "zod";

const fitsBits = (bits: number) => (text: string) =>
  /^-?\d+$/.test(text) && BigInt.asIntN(bits, BigInt(text)) === BigInt(text);

const ACCEPTS = {
  varchar: () => true,
  boolean: (text: string) => text === "true" || text === "false",
  double: (text: string) => /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(text),
  integer: fitsBits(32),
  bigint: fitsBits(64),
  timestamp: (text: string) => /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z?$/.test(text),
};

const name = z.string().regex(/^[a-z_]\w*$/i);

export const definitionSchema = z.strictObject({
  namespace: z.string(),
  table_name: name,
  description: z.string().optional(),
  is_private: z.boolean().optional(),
  schema: z
    .array(z.strictObject({ name, type: z.keyof(z.object(ACCEPTS)), nullable: z.boolean().default(true) }))
    .min(1),
});

export type Columns = z.output<typeof definitionSchema>["schema"];

export type Cells = Record<string, string | null>;

/** Throws at the first thing wrong, as an insert lands whole or not at all. */
export function parseRows(columns: Columns, csv: string): Cells[] {
  const [header = [], ...lines] = csvParseRows(csv);
  const names = columns.map((column) => column.name);
  if (String(header.toSorted()) !== String(names.toSorted())) throw new Error(`the header must name ${names}`);
  const places = names.map((one) => header.indexOf(one));

  return lines.map((line, number) => {
    if (line.length !== header.length) throw new Error(`row ${number + 1} has ${line.length} cells`);
    const cells = columns.map(({ name, type, nullable }, index) => {
      const text = line[places[index] as number] || null;
      if (text === null ? nullable : ACCEPTS[type](text)) return [name, text];
      throw new Error(`row ${number + 1}: ${text} is not a valid ${type} for ${name}`);
    });
    return Object.fromEntries(cells);
  });
}

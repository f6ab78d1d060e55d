import { getTableName } from "drizzle-orm";
import { z } from "zod";
import { HaltError } from "../../core/errors.ts";
import type { ContractTable } from "./columns.ts";
import { type ContractEvent, ledgerTime } from "./wire.ts";

const int = z.union([z.string().regex(/^-?\d{1,19}$/), z.int().transform(String)]);

/** How each kind of Daml value is stored. Numbers stay text, as the database would round an Int beyond 2^53. */
const DAML_TYPES = {
  Text: z.string(),
  "Optional Text": z.string().nullish(),
  Decimal: z.string().regex(/^-?\d+(\.\d*)?$/),
  Int: int,
  "small Int": int.transform(Number).pipe(z.int()),
  Time: ledgerTime,
};

export type DamlType = keyof typeof DAML_TYPES;

export interface Template {
  table: ContractTable;
  /** `#package-name:Module:Entity`, which covers every version of the package. */
  id: string;
  /** By column. The path is dotted, into the contract's payload; null leaves the column empty. */
  fields: Record<string, { type: DamlType; path: string | null }>;
}

/** A reply names a package by its hash, which changes with each upgrade. */
const entityOf = (templateId: string) => templateId.slice(templateId.indexOf(":"));

export class Templates {
  readonly all: readonly Template[];
  readonly #byId: Map<string, Template>;
  readonly #byTable: Map<string, Template>;

  constructor(all: readonly Template[]) {
    this.all = all;
    this.#byId = new Map(all.map((template) => [template.id, template]));
    this.#byTable = new Map(all.map((template) => [getTableName(template.table), template]));
  }

  of({ packageName, templateId }: ContractEvent): Template | undefined {
    return this.#byId.get(`#${packageName}${entityOf(templateId)}`);
  }

  ofTable(name: string): Template | undefined {
    return this.#byTable.get(name);
  }
}

/** The mapped columns. A field that is not there halts, so that a wrong mapping cannot pass for an empty column. */
export function fieldsOf(template: Template, templateId: string, payload: object): Record<string, unknown> {
  // A contract from before the config named another template keeps only its payload.
  if (entityOf(templateId) !== entityOf(template.id)) return {};
  const columns: Record<string, unknown> = {};
  for (const [column, { type, path }] of Object.entries(template.fields)) {
    const value = path?.split(".").reduce<unknown>((parent, key) => Object(parent)[key], payload);
    const { data = null, error } = path === null ? {} : DAML_TYPES[type].safeParse(value);
    if (error) {
      const fault = value == null ? `has no field ${path}` : `has no ${type} at ${path}`;
      throw new HaltError(`A contract of ${template.id} ${fault}. Map ${column} to another path, or to null.`);
    }
    columns[column] = data;
  }
  return columns;
}

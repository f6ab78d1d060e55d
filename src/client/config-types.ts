// What the client knows of a config. Sources carry these types as `KnownTypes`.

/** For a client that is given no config, or a source whose types are not known, such as a preset's. */
export interface UnknownTypes {
  series: string;
  rows: Record<string, Record<string, unknown>>;
}

export interface AnyConfig {
  sources: readonly { id: string }[];
  derived?: readonly { id: string }[];
}

type Sources<Config extends AnyConfig> = Config["sources"][number];

type TypesOf<Source> = Source extends { known?: infer Types extends { series: string; rows: object } }
  ? "known" extends keyof Source
    ? Types
    : UnknownTypes
  : UnknownTypes;

type Flat<T> = { [Field in keyof T]: T[Field] } & {};

/** A JSON column's bigints arrive as decimal strings, since only a column's own type is known at run time. */
type AsJson<Value> = Value extends bigint
  ? string
  : Value extends object
    ? { [Key in keyof Value]: AsJson<Value[Key]> }
    : Value;

type Received<Row> = { [Field in keyof Row]: Row[Field] extends bigint | null ? Row[Field] : AsJson<Row[Field]> };

type TableNamesOf<Source> = Source extends unknown ? keyof TypesOf<Source>["rows"] & string : never;

type RowIn<Source, Name> = Source extends unknown
  ? Name extends keyof TypesOf<Source>["rows"]
    ? TypesOf<Source>["rows"][Name]
    : never
  : never;

type SourcesWith<Source extends { id: string }, Name> = Source extends unknown
  ? Name extends TableNamesOf<Source>
    ? Source["id"]
    : never
  : never;

type IsUnion<T, All = T> = T extends unknown ? ([All] extends [T] ? false : true) : never;

/** A table that the config is known to have keeps its type, even beside a source whose tables are not known. */
type Typed<Source> = Source extends unknown ? (string extends TableNamesOf<Source> ? never : Source) : never;

export type SourceId<Config extends AnyConfig> = Sources<Config>["id"];

export type SeriesId<Config extends AnyConfig> =
  | TypesOf<Sources<Config>>["series"]
  | ("derived" extends keyof Config ? NonNullable<Config["derived"]>[number]["id"] : never);

export type TableName<Config extends AnyConfig> = TableNamesOf<Sources<Config>>;

/** A row as one source has it. */
export type SourceRow<Config extends AnyConfig, Name> =
  Name extends TableNamesOf<Typed<Sources<Config>>>
    ? Received<RowIn<Typed<Sources<Config>>, Name>>
    : Record<string, unknown>;

/** A row as the API gives it: with `source`, if several sources share the table. */
export type TableRow<Config extends AnyConfig, Name> =
  SourcesWith<Typed<Sources<Config>>, Name> extends infer Ids
    ? Flat<SourceRow<Config, Name> & (true extends IsUnion<Ids> ? { source: Ids } : unknown)>
    : never;

export type SourceNamed<Config extends AnyConfig, Id> =
  Sources<Config> extends infer Source
    ? Source extends { id: infer Own }
      ? Id extends Own
        ? Source
        : never
      : never
    : never;

export type TablesOfSource<Config extends AnyConfig, Id> = TableNamesOf<SourceNamed<Config, Id>>;

export type SeriesOfSource<Config extends AnyConfig, Id> = TypesOf<SourceNamed<Config, Id>>["series"];

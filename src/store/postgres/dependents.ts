// What users have built on the store's tables and views. Postgres ties it to the object, not to its name.
import { isNamed } from "./catalog.ts";
import type { Transactions } from "./transactions.ts";

export interface DependentView {
  /** In SQL, and with its schema unless that is the store's. */
  name: string;
  isMaterialized: boolean;
  /** The tables and views that it reads, among those that were asked about. */
  reads: string[];
  /** What follows its name in `CREATE VIEW`. */
  definition: string;
  /** The statements that give it its indexes, grants, comment and owner again. */
  rest: string[];
}

export interface Dependents {
  /** Each comes after those that it reads. */
  views: DependentView[];
  /** For each of the tables and views that exists, the statements that grant what has been granted on it. */
  grants: Map<string, string[]>;
}

/** Of `pg_class c`, and of its columns. */
const GRANTS = `ARRAY(
  SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, part, c.oid::regclass,
    CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
  FROM (
    SELECT c.relacl AS acl, '' AS part
    UNION ALL SELECT attacl, format('(%I)', attname) FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped
  ) AS lists, aclexplode(acl)
  WHERE grantee <> c.relowner
)`;

const viewsOn = (names: readonly string[]) => `WITH RECURSIVE found (oid, reads, depth) AS (
    SELECT c.oid, c.relname, 0 FROM pg_class c WHERE ${isNamed(names)}
    UNION
    SELECT ev_class, CASE WHEN depth = 0 THEN reads END, depth + 1 FROM found
    JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = found.oid AND classid = 'pg_rewrite'::regclass
    JOIN pg_rewrite ON pg_rewrite.oid = objid AND ev_class <> found.oid AND rulename = '_RETURN'
  )
  SELECT json_build_object(
    'name', c.oid::regclass::text,
    'isMaterialized', c.relkind = 'm',
    'reads', reads,
    'definition', concat('WITH (' || array_to_string(c.reloptions, ',') || ')', ' AS ', rtrim(pg_get_viewdef(c.oid), ';')),
    'rest', ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid) || ${GRANTS} || ARRAY[
      format('COMMENT ON %s %s IS %L', kind, c.oid::regclass, obj_description(c.oid, 'pg_class')),
      format('ALTER %s %s OWNER TO %s', kind, c.oid::regclass, c.relowner::regrole)
    ]
  )
  FROM (SELECT oid, array_agg(reads) AS reads, max(depth) AS depth FROM found WHERE depth > 0 GROUP BY oid) AS views
  JOIN pg_class c USING (oid),
  LATERAL (SELECT CASE WHEN c.relkind = 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS kind) AS k
  ORDER BY depth`;

export async function findDependents(db: Transactions, names: readonly string[]): Promise<Dependents> {
  const [views = [], grants = []] = await db.read([
    viewsOn(names),
    `SELECT c.relname, to_json(${GRANTS}) FROM pg_class c WHERE ${isNamed(names)}`,
  ]);
  return {
    views: views.map(([view]) => JSON.parse(`${view}`)),
    grants: new Map(grants.map(([name, statements]) => [`${name}`, JSON.parse(`${statements}`)])),
  };
}

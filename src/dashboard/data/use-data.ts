import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { createStore } from "../store.ts";
import { type Age, ageOf } from "./age.ts";
import { NOT_PUBLISHED, type RequestError, request } from "./http.ts";
import { type Site, useSite } from "./site.ts";
import { credentials, signOut } from "./token.ts";

export interface Data<Value> {
  /** Kept while it is being refreshed, and when that fails. */
  value: Value | undefined;
  /** The value is that of an earlier key, and is kept until the one that was asked for arrives. */
  outdated: boolean;
  error: RequestError | undefined;
  retry(): void;
}

export interface DataOptions {
  /** Sends the reader's token, if there is one. `TokenGate` asks for it. */
  private?: boolean;
  /** Shows the last value until the new one arrives, as when a filter changes. */
  keep?: boolean;
  /** Leaves the answer out of the banner, since it only annotates others. */
  aside?: boolean;
  /** Does not read again when there is news. */
  paused?: boolean;
}

/** Gets one JSON answer, and counts its freshness in the banner. */
export type Get = <Body>(path: string) => Promise<Body>;

interface Result<Value> {
  key: string;
  value?: Value;
  ages: Age[];
  /** Which sources were healthy when it was asked for. */
  health?: string;
  error?: RequestError;
}

/** The ages of all the data on screen, for the banner. */
export const agesShown = createStore<readonly Age[]>([]);

function declareShown(ages: readonly Age[]): () => void {
  agesShown.set([...agesShown.get(), ...ages]);
  return () => agesShown.set(agesShown.get().filter((age) => !ages.includes(age)));
}

/** Reads once, outside of any page's data, as for a download. */
export function getter({ private: isPrivate }: DataOptions): Get {
  const { token } = credentials.get();
  const headers: Record<string, string> = isPrivate && token ? { Authorization: `Bearer ${token}` } : {};
  return async <Body>(path: string) => (await request<Body>(path, headers)).body;
}

/** Changes whenever an answer could. */
function revisionOf({ stamp, status, commits }: Site, fromFiles: boolean): string {
  if (fromFiles) return stamp?.generatedAt ?? "";
  return JSON.stringify([
    commits,
    status?.sources.map(({ ok, state, through, missing, cursor }) => [ok, state, through, missing, cursor]),
  ]);
}

/**
 * Runs `load` when `key` changes, and again whenever there may be news: for a key that begins with `data/` when the
 * files are published, and for any other when a source commits. A null key loads nothing.
 */
export function useLoad<Value>(
  key: string | null,
  load: (get: Get) => Promise<Value>,
  options: DataOptions = {},
): Data<Value> {
  const site = useSite();
  const { token } = credentials.use();
  const revision = useRef("");
  if (!options.paused) revision.current = revisionOf(site, key?.startsWith("data/") ?? false);
  const health = String(site.status?.sources.map(({ ok }) => ok));
  const [result, setResult] = useState<Result<Value>>();
  const [attempt, setAttempt] = useState(0);
  const requests = useRef({ started: 0, shown: 0 }).current;
  const retry = () => setAttempt((count) => count + 1);

  useEffect(() => {
    if (key === null) return;
    const number = ++requests.started;
    const ages: Age[] = [];
    const get: Get = async <Body>(path: string) => {
      if (site.unpublished && path.startsWith("data/")) throw NOT_PUBLISHED;
      const body = await getter(options)<Body & object>(path);
      if (!options.aside) ages.push(...[ageOf(body) ?? []].flat());
      return body;
    };
    // An overtaken answer is still shown if nothing newer has been, or a slow link would never see a busy source.
    const show = (next: (last?: Result<Value>) => Result<Value>) => {
      if (number < requests.shown) return;
      requests.shown = number;
      setResult(next);
    };
    load(get).then(
      (value) => show(() => ({ key, value, ages, health })),
      (error: RequestError) => {
        if (error.status === 401 && options.private && token && token === credentials.get().token)
          signOut(error.message);
        show((last) => ({ ...(last?.key === key ? last : { key, ages: [] }), error }));
      },
    );
  }, [key, revision.current, attempt, token]);

  const current = key !== null && (result?.key === key || options.keep) ? result : undefined;
  // An answer from before a source caught up is being read again. Its old lag must not raise a banner meanwhile.
  const isOvertaken = current?.health !== health;
  useLayoutEffect(
    () => declareShown(current?.ages.filter(({ file }) => file || !isOvertaken) ?? []),
    [current?.ages, isOvertaken],
  );
  useEffect(() => void (current?.error && retry()), [site.checkedAtMs]);
  const outdated = current !== undefined && current.key !== key;
  return { value: current?.value, outdated, error: outdated ? undefined : current?.error, retry };
}

/** One answer, kept current: `useData<Page>("v1/lending/markets")`. */
export function useData<Body>(path: string | null, options?: DataOptions): Data<Body> {
  return useLoad(path, (get) => get<Body>(path as string), options);
}

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Age, ageBesideStream, ageOf, declareShown } from "./age.ts";
import { NOT_PUBLISHED, type RequestError, request } from "./http.ts";
import { type Site, useSite } from "./site.ts";
import { credentials, signOut } from "./token.ts";

export interface Data<Value> {
  /** Kept while it is being refreshed, and when that fails. */
  value: Value | undefined;
  error: RequestError | undefined;
  retry(): void;
}

export interface DataOptions {
  /** Sends the reader's token. Use it inside a `TokenGate`. */
  private?: boolean;
  /** Shows the last value until the new one arrives, as when a filter changes. */
  keep?: boolean;
  /** Leaves the answer out of the banner, since it only annotates others. */
  aside?: boolean;
}

/** Gets one JSON answer, and counts its freshness in the banner. */
export type Get = <Body>(path: string) => Promise<Body>;

interface Result<Value> {
  key: string;
  value?: Value;
  ages: Age[];
  error?: RequestError;
}

/** Changes whenever an answer could. */
function revisionOf({ stamp, status, commits }: Site, fromFiles: boolean): string {
  if (fromFiles) return stamp?.generatedAt ?? "";
  return JSON.stringify([
    commits,
    status?.sources.map(({ ok, through, missing, cursor }) => [ok, through, missing, cursor]),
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
  const revision = revisionOf(site, key?.startsWith("data/") ?? false);
  const [result, setResult] = useState<Result<Value>>();
  const [attempt, setAttempt] = useState(0);
  const requests = useRef({ started: 0, shown: 0 }).current;
  const retry = () => setAttempt((count) => count + 1);

  useEffect(() => {
    if (key === null) return;
    const number = ++requests.started;
    const ages: Age[] = [];
    const measure = site.status?.sources.some(({ kind }) => kind === "stream") ? ageBesideStream : ageOf;
    const get: Get = async <Body>(path: string) => {
      if (site.unpublished && path.startsWith("data/")) throw NOT_PUBLISHED;
      const { body } = await request<Body & object>(
        path,
        options.private && token ? { Authorization: `Bearer ${token}` } : {},
      );
      if (!options.aside) ages.push(...[measure(body) ?? []].flat());
      return body;
    };
    // An overtaken answer is still shown if nothing newer has been, or a slow link would never see a busy source.
    const show = (next: (last?: Result<Value>) => Result<Value>) => {
      if (number < requests.shown) return;
      requests.shown = number;
      setResult(next);
    };
    load(get).then(
      (value) => show(() => ({ key, value, ages })),
      (error: RequestError) => {
        if (error.status === 401 && options.private && token === credentials.get().token) signOut(error.message);
        show((last) => ({ ...(last?.key === key ? last : { key, ages: [] }), error }));
      },
    );
  }, [key, revision, attempt, token]);

  const current = key !== null && (result?.key === key || options.keep) ? result : undefined;
  useLayoutEffect(() => declareShown(current?.ages ?? []), [current?.ages]);
  useEffect(() => void (current?.error && retry()), [site.checkedAtMs]);
  return { value: current?.value, error: current?.error, retry };
}

/** One answer, kept current: `useData<Page>("v1/lending/markets")`. */
export function useData<Body>(path: string | null, options?: DataOptions): Data<Body> {
  return useLoad(path, (get) => get<Body>(path as string), options);
}

import type { ComponentType } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import type { Catalogue } from "../../exports/files/catalogue.ts";
import { storedItem } from "../data/browser-storage.ts";
import { checkSite, connection } from "../data/site.ts";
import type { PageProps } from "../ui/layout.tsx";
import { Failure, Loading } from "../ui/states.tsx";

export interface Section {
  /** The first part of its addresses. */
  name: string;
  load(): Promise<{ default: ComponentType<PageProps> }>;
}

/** A preset's pages are in its `dashboard/` folder. Each is a chunk that loads when it is opened. */
export function sectionsOf({ pages, series, hasTables }: Catalogue): Section[] {
  return [
    ...pages.map((name) => ({ name, load: () => import(`../../presets/${name}/dashboard/page.tsx`) })),
    ...(hasTables ? [{ name: "tables", load: () => import("../pages/tables/tables.tsx") }] : []),
    ...(series.length > 0 ? [{ name: "explorer", load: () => import("../pages/explorer/explorer.tsx") }] : []),
    { name: "status", load: () => import("../pages/status/status.tsx") },
  ];
}

const reloadedAtMs = storedItem("sessionStorage", "reloadedAt");
const RELOAD_PAUSE_MS = 60_000;

/**
 * Only a reload gets a chunk that has failed: the browser remembers the failure, and a deploy renames the chunks.
 * It waits for the server to answer, since a reload without one would lose the pages that do work.
 */
function MissingChunk() {
  useEffect(() => {
    let wasOffline = false;
    const unsubscribe = connection.subscribe(() => {
      const { error } = connection.get();
      wasOffline ||= error !== null;
      if (error || (!wasOffline && Date.now() < Number(reloadedAtMs.get()) + RELOAD_PAUSE_MS)) return;
      reloadedAtMs.set(String(Date.now()));
      location.reload();
    });
    void checkSite();
    return unsubscribe;
  }, []);
  const retry = () => {
    reloadedAtMs.set(null);
    void checkSite();
  };
  return (
    <Failure message="The page's script did not arrive. It loads by itself once the server answers." retry={retry} />
  );
}

export function LazySection({ section, path }: PageProps & { section: Section }) {
  const [loaded, setLoaded] = useState<{ default?: ComponentType<PageProps>; failed?: true }>({});
  const [crash, recover] = useErrorBoundary((error) => reportError(error));
  useEffect(() => {
    Promise.resolve()
      .then(section.load)
      .then(setLoaded, () => setLoaded({ failed: true }));
  }, []);
  useEffect(recover, [path.join("/")]);

  const { default: Content, failed } = loaded;
  if (failed) return <MissingChunk />;
  if (crash) return <Failure message={crash.message} retry={recover} />;
  return Content ? <Content path={path} /> : <Loading />;
}

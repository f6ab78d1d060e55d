import type { ComponentType } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import type { Catalogue } from "../../exports/files/catalogue.ts";
import type { PageProps } from "../ui/layout.tsx";
import { Failure, Loading } from "../ui/states.tsx";

export interface Section {
  /** The first part of its addresses. */
  name: string;
  load(): Promise<{ default: ComponentType<PageProps> }>;
}

/** A preset's pages are in its `dashboard/` folder. Each is a chunk that loads when it is opened. */
export function sectionsOf({ pages, series }: Catalogue): Section[] {
  return [
    ...pages.map((name) => ({ name, load: () => import(`../../presets/${name}/dashboard/page.tsx`) })),
    ...(series.length > 0 ? [{ name: "explorer", load: () => import("../pages/explorer/explorer.tsx") }] : []),
    { name: "status", load: () => import("../pages/status/status.tsx") },
  ];
}

export function LazySection({ section, path }: PageProps & { section: Section }) {
  const [loaded, setLoaded] = useState<{ default?: ComponentType<PageProps>; error?: Error }>({});
  const [crash, recover] = useErrorBoundary(reportError);
  useEffect(() => {
    Promise.resolve()
      .then(section.load)
      .then(setLoaded, (error: Error) => setLoaded({ error }));
  }, []);
  useEffect(recover, [path.join("/")]);

  const { default: Content, error = crash } = loaded;
  // After a deploy the chunks have new names, which only a reload can learn.
  if (error) return <Failure message={error.message} retry={() => location.reload()} />;
  return Content ? <Content path={path} /> : <Loading />;
}

import { ageOf, wasPublishedBehind } from "./age.ts";
import { checkSite, connection, type Site } from "./site.ts";
import { fetchTicket, listenForCommits } from "./stream.ts";
import { credentials } from "./token.ts";

/** However busy a source is, pages read it again no more often than this. */
const SOONEST_MS = 2_000;
const RECONNECT_MS = 15_000;
const RETRY_MS = 5_000;

/** Whether work is under way whose end the reader is waiting for. */
function isCatchingUp({ stamp, status }: Site): boolean {
  const sources = status?.sources ?? [];
  const files = stamp && ageOf(stamp);
  if (!files || (wasPublishedBehind(files) && sources.every(({ ok }) => ok))) return true;
  return sources.some(({ state, rebuiltTo }) => state === "syncing" || rebuiltTo !== null);
}

/** The stream tells of commits but not of their absence, so it only makes polling rarer. */
function pauseMs(streaming: boolean): number {
  const { site, error } = connection.get();
  if (!site || error) return error?.status === 429 ? RECONNECT_MS : RETRY_MS;
  if (!site.status) return site.mode === "exported" ? 300_000 : 15_000;
  if (isCatchingUp(site)) return SOONEST_MS;
  if (site.status.sources.some(({ kind }) => kind === "stream")) return streaming ? 15_000 : 5_000;
  return 30_000;
}

/** Checks the site after each commit that the stream tells of, and now and then, while the tab is in view. */
export function keepSiteCurrent(): void {
  let socket: WebSocket | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let [commits, connectedAtMs, checkedAtMs, checking] = [0, 0, 0, false];

  function checkAfter(pause: number): void {
    clearTimeout(timer);
    timer = setTimeout(check, Math.min(pause, checkedAtMs + pause - Date.now()));
  }

  async function connect(): Promise<void> {
    const isOpen = socket && socket.readyState <= WebSocket.OPEN;
    if (isOpen || connection.get().site?.mode !== "live" || Date.now() < connectedAtMs + RECONNECT_MS) return;
    connectedAtMs = Date.now();
    const { token } = credentials.get();
    const ticket = token ? await fetchTicket(token) : undefined;
    // The reader may have signed in or out meanwhile, which leads to another call of this function.
    if (token !== credentials.get().token) return;
    socket = listenForCommits(ticket, () => {
      commits++;
      checkAfter(SOONEST_MS);
    });
  }

  async function check(): Promise<void> {
    if (checking || (document.hidden && connection.get().site)) return;
    const heard = commits;
    checking = true;
    await checkSite(heard);
    [checking, checkedAtMs] = [false, Date.now()];
    void connect();
    checkAfter(commits > heard ? SOONEST_MS : pauseMs(socket?.readyState === WebSocket.OPEN));
  }

  credentials.subscribe(() => {
    socket?.close();
    connectedAtMs = 0;
    checkAfter(SOONEST_MS);
  });
  document.addEventListener("visibilitychange", check);
  addEventListener("online", check);
  void check();
}

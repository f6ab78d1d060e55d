// Two changes to @cloudflare/vitest-plugin, for speed alone.
import * as entry from "./entry.ts";

// The pool wraps an object's prototype in one more Proxy each time that it makes an instance, so that calls to objects
// get slower with the square of the restarts so far. One layer does all that it needs.
const wrappedPrototypes = new WeakSet();

globalThis.Proxy = new Proxy(Proxy, {
  construct(RealProxy, [target, handler]) {
    if (wrappedPrototypes.has(target)) return target;
    const proxy = new RealProxy(target, handler);
    if (Object.hasOwn(target, "webSocketMessage")) wrappedPrototypes.add(proxy);
    return proxy;
  },
});

// Before each call to an object, the pool imports the Worker again, which is a round trip to Vite in another process.
// The Worker does not change during a run, so its first import serves.
const { moduleRunner } = globalThis.__vitest_mocker__;
const importModule = moduleRunner.import.bind(moduleRunner);
moduleRunner.import = (path) => (path.endsWith("/support/entry.ts") ? Promise.resolve(entry) : importModule(path));

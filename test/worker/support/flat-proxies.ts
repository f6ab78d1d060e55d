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

/** Never the present millisecond: workerd drops an alarm that is set, while one runs, for that one's own time. */
export function setAlarm(storage: DurableObjectStorage, atMs = 0): Promise<void> {
  return storage.setAlarm(Math.max(atMs, Date.now() + 1));
}

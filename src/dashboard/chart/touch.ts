import type uPlot from "uplot";

/** A shorter drag is a tap that slipped. */
const MIN_DRAG_PIXELS = 16;

/** uPlot follows only a mouse. This has a finger move the cursor, and select a range on a chart that zooms. */
export function followTouch(plot: uPlot, zooms: () => boolean): void {
  const { over } = plot;
  let start = 0;

  function on(type: `pointer${"down" | "move" | "up" | "cancel"}`, handle: (left: number) => void): void {
    over.addEventListener(type, ({ pointerType, clientX }) => {
      const { x, width } = over.getBoundingClientRect();
      if (pointerType === "touch") handle(Math.min(width, Math.max(0, clientX - x)));
    });
  }

  function select(end: number, isFinal: boolean): void {
    const width = Math.abs(end - start);
    const isRange = zooms() && width >= MIN_DRAG_PIXELS;
    plot.setSelect(
      { left: Math.min(start, end), width: isRange ? width : 0, top: 0, height: over.clientHeight },
      isFinal,
    );
  }

  on("pointerdown", (left) => {
    start = left;
    plot.setCursor({ left, top: 0 });
  });
  on("pointermove", (left) => {
    plot.setCursor({ left, top: 0 });
    select(left, false);
  });
  on("pointerup", (left) => select(left, true));
  // The browser has taken the gesture, to scroll the page.
  on("pointercancel", () => {
    select(start, false);
    plot.setCursor({ left: -10, top: -10 });
  });
}

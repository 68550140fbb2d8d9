import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { CurrentTheme, type Ink, inks } from "../theme";
import { type EChartsType, init, type Option } from "./echarts";

interface Props {
  /** Says what the chart shows, for those who cannot see it. */
  label: string;
  /** The chart is drawn again when this function changes. */
  draw: (ink: Ink) => Option;
  size?: "short" | "small";
  /** Receives the two ends of a drag, as values of the x axis. */
  onDrag?: (from: number, to: number) => void;
}

const shortestDrag = 8; // pixels; less is a click

export function Chart({ label, draw, size, onDrag }: Props) {
  const canvas = useRef<HTMLDivElement>(null);
  const chart = useRef<EChartsType | undefined>(undefined);
  const theme = useContext(CurrentTheme);
  const [drag, setDrag] = useState<{ start: number; end: number }>();

  useLayoutEffect(() => {
    if (!canvas.current) return undefined;
    const instance = init(canvas.current);
    const observer = new ResizeObserver(() => instance.resize());
    observer.observe(canvas.current);
    chart.current = instance;
    return () => {
      observer.disconnect();
      instance.dispose();
    };
  }, []);
  useLayoutEffect(() => {
    chart.current?.setOption({ animation: false, ...draw(inks[theme]) }, true);
  }, [draw, theme]);

  const x = (event: PointerEvent) => event.clientX - (canvas.current?.getBoundingClientRect().left ?? 0);
  const finish = (event: PointerEvent) => {
    setDrag(undefined);
    if (!drag || !chart.current || Math.abs(x(event) - drag.start) < shortestDrag) return;
    const a = chart.current.convertFromPixel({ xAxisIndex: 0 }, drag.start);
    const b = chart.current.convertFromPixel({ xAxisIndex: 0 }, x(event));
    onDrag?.(Math.min(a, b), Math.max(a, b));
  };
  return (
    <div
      class={`chart ${size ?? ""}`}
      role="img"
      aria-label={label}
      // On a touch screen a drag moves the tooltip instead.
      onPointerDown={(e) =>
        onDrag && e.button === 0 && e.pointerType !== "touch" && setDrag({ start: x(e), end: x(e) })
      }
      onPointerMove={(e) => drag && setDrag({ ...drag, end: x(e) })}
      onPointerUp={finish}
      onPointerLeave={finish}
    >
      <div class="canvas" ref={canvas} />
      {drag && (
        <div
          class="selection"
          style={{ left: `${Math.min(drag.start, drag.end)}px`, width: `${Math.abs(drag.end - drag.start)}px` }}
        />
      )}
    </div>
  );
}

// A Sankey diagram in which no two labels can meet: each node has a row of its
// own, at least as tall as its label, and each column's labels have their own lane.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { groupText, rate } from "../format";
import { narrowed } from "../parts/groups";
import { Link } from "../parts/Link";
import { Rate } from "../parts/values";
import { colour } from "../theme";
import type { Sankey, Share } from "../types";
import type { Params } from "../view";

// In pixels:
const barWidth = 10;
const barsHeight = 340; // of all a column's bars
const labelHeight = 32;
const labelMargin = 4;
const rowGap = 6;
const headerHeight = 24;
const narrowestLane = 84;
const roomyLane = 190;

interface Node {
  share: Share;
  colour: string;
  x: number;
  y: number;
  height: number;
  /** The left edge of its label's lane, and the lane's width. */
  lane: [number, number];
}

interface Ribbon {
  from: Node;
  to: Node;
  avg: number | null;
  path: string;
}

function layOut({ columns, total }: Sankey, available: number) {
  const last = columns.length - 1;
  const width = Math.max(available, columns.length * narrowestLane);
  // The last two columns' labels share a gap. Where that leaves them little, that gap is twice the others.
  const even = (width - barWidth) / last;
  const gap = even >= 2 * roomyLane ? even : (width - barWidth) / columns.length;
  const lastLane = (width - barWidth - (last - 1) * gap) / 2;
  const thickness = (avg: number | null) => (barsHeight * (avg ?? 0)) / (total || 1);
  const rowHeight = (share: Share) => Math.max(thickness(share.avg), labelHeight) + rowGap;
  const needed = columns.map((column) => column.nodes.reduce((sum, share) => sum + rowHeight(share), 0));
  const height = Math.max(...needed);

  let coloured = 0;
  const nodes = columns.map((column, c) => {
    const x = c === last ? width - barWidth : c * gap;
    const room = (c >= last - 1 ? lastLane : gap) - barWidth - 2 * labelMargin;
    const lane: Node["lane"] = [c === last ? x - labelMargin - room : x + barWidth + labelMargin, room];
    const spare = (height - (needed[c] ?? 0)) / column.nodes.length;
    let top = headerHeight;
    return column.nodes.map((share): Node => {
      const [row, bar] = [rowHeight(share) + spare, thickness(share.avg)];
      top += row;
      return { share, colour: colour(coloured++, share), x, y: top - (row + bar) / 2, height: bar, lane };
    });
  });

  // Links come in the order of their nodes, so they stack up at both ends without crossing there.
  const ribbons = columns.flatMap((column, c) => {
    const used = new Map<Node, number>();
    const attach = (node: Node, size: number) => {
      const top = used.get(node) ?? node.y;
      used.set(node, top + size);
      return top;
    };
    return column.links.flatMap((link): Ribbon[] => {
      const [from, to, size] = [nodes[c]?.[link.from], nodes[c + 1]?.[link.to], thickness(link.avg)];
      if (!from || !to) return [];
      const [x0, x1, y0, y1] = [from.x + barWidth, to.x, attach(from, size), attach(to, size)];
      const middle = (x0 + x1) / 2;
      const upper = `M${x0},${y0}C${middle},${y0} ${middle},${y1} ${x1},${y1}`;
      const lower = `v${size}C${middle},${y1 + size} ${middle},${y0 + size} ${x0},${y0 + size}Z`;
      return [{ from, to, avg: link.avg, path: upper + lower }];
    });
  });
  return { width, height: height + headerHeight, nodes, ribbons };
}

export function SankeyChart({ sankey, params }: { sankey: Sankey; params: Params }) {
  const frame = useRef<HTMLDivElement>(null);
  const [available, setAvailable] = useState(0);
  const [pointed, setPointed] = useState<Share>();
  useLayoutEffect(() => {
    const measure = () => setAvailable(frame.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(() => requestAnimationFrame(measure)); // drawing changes the frame's height
    if (frame.current) observer.observe(frame.current);
    measure();
    return () => observer.disconnect();
  }, []);
  const { width, height, nodes, ribbons } = layOut(sankey, available);
  const place = ({ lane }: Node, c: number, top: number) => ({
    left: `${lane[0]}px`,
    width: `${lane[1]}px`,
    top: `${top}px`,
    textAlign: c === nodes.length - 1 ? "right" : "left",
  });
  return (
    <div class="scroll sankey" ref={frame}>
      <svg
        width={width}
        height={height}
        role="img"
        aria-label={`Traffic from ${sankey.columns.map((c) => c.name).join(" to ")}`}
      >
        {ribbons.map(({ from, to, avg, path }, i) => (
          <path
            key={i}
            d={path}
            fill={(from.share.other ? to : from).colour}
            class={pointed === from.share || pointed === to.share ? "pointed" : undefined}
          >
            <title>{`${groupText(from.share)} → ${groupText(to.share)}: ${rate(avg, sankey.unit)}`}</title>
          </path>
        ))}
        {nodes.flat().map((node, i) => (
          <rect key={i} x={node.x} y={node.y} width={barWidth} height={Math.max(1, node.height)} fill={node.colour} />
        ))}
      </svg>
      {nodes.map((column, c) => [
        column[0] && (
          <b key={`title ${c}`} class="label muted" style={place(column[0], c, 0)} title={sankey.columns[c]?.name}>
            {sankey.columns[c]?.name}
          </b>
        ),
        column.map((node) => (
          <div
            key={node.share.filter}
            class="node"
            style={place(node, c, node.y + (node.height - labelHeight) / 2)}
            onPointerEnter={() => setPointed(node.share)}
            onPointerLeave={() => setPointed(undefined)}
          >
            <div class="label" title={groupText(node.share)}>
              {node.share.other ? "Other" : <Link to={narrowed(params, node.share)}>{groupText(node.share)}</Link>}
            </div>
            <div class="label">
              <Rate value={node.share.avg} unit={sankey.unit} />
            </div>
          </div>
        )),
      ])}
    </div>
  );
}

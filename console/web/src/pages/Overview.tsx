import type { ComponentChildren } from "preact";
import { useQuery } from "../api";
import { TimeChart } from "../charts/TimeChart";
import { count, duration, moment, period, rate } from "../format";
import { UnderWay } from "../parts/attacks";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Counting } from "../parts/fields";
import { Ranking } from "../parts/groups";
import { Link } from "../parts/Link";
import { NeedsSampling } from "../parts/NeedsSampling";
import { Problems, whyUnknown } from "../parts/Problems";
import { Range } from "../parts/Range";
import { Rate, Swatch } from "../parts/values";
import { colour } from "../theme";
import type { Series } from "../types";
import { href, type Params } from "../view";
import { zone } from "../zone";

const rankings = [
  ["src_as", "Top source ASes"],
  ["dst_as", "Top destination ASes"],
  ["src_port", "Top source ports"],
  ["dst_port", "Top destination ports"],
  ["src_country", "Top source countries"],
  ["dst_country", "Top destination countries"],
] as const;

const problemsShown = 3;

function Figure({
  id,
  title,
  detail,
  children,
}: {
  id: string;
  title: string;
  detail: string;
  children: ComponentChildren;
}) {
  return (
    <div class="card figure" id={id}>
      <span class="muted">{title}</span>
      <strong>{children ?? "–"}</strong>
      <span class="muted">{detail}</span>
    </div>
  );
}

/** How long routers may take to report a flow, with the usual active timeouts. */
const reportingSeconds = 300;

/** The rate in the newest whole bucket that has data. If that is long past, the present rate is unknown. */
export function Current({ id, title, series }: { id: string; title: string; series: Series | undefined }) {
  if (!series)
    return (
      <Figure id={id} title={title} detail="">
        {undefined}
      </Figure>
    );
  const { points } = series.forward.total;
  const whole = series.seconds.lastIndexOf(series.step);
  const newest = whole < 0 ? points.length - 1 : whole;
  const known = points.map((point, i) => point !== null && i <= newest).lastIndexOf(true);
  const [value, start] = [points[known] ?? null, moment((series.times[known] ?? 0) * 1000)];
  const current = known >= 0 && (newest - known) * series.step <= Math.max(reportingSeconds, series.step);
  const last = known < 0 ? "no data in this range" : `last ${rate(value, series.unit)}, at ${start}`;
  return (
    <Figure
      id={id}
      title={title}
      detail={current ? `the ${duration(series.step)} from ${start.slice(11)} ${zone()}` : last}
    >
      <Rate value={current ? value : null} unit={series.unit} />
    </Figure>
  );
}

/** `said` holds the notes that the page shows already. */
function TopCard({ by, title, params, said }: { by: string; title: string; params: Params; said?: string[] }) {
  const top = useQuery("top", { ...params, by, limit: "5" });
  return (
    <Card id={by} title={title} aside={<Link to={href("explore", { ...params, by })}>Explore</Link>}>
      <Notes notes={top.data?.notes.filter((note) => !said?.includes(note))} />
      <Loaded query={top}>
        {(data) =>
          data.total ? (
            <Ranking top={data} params={{ ...params, by }} />
          ) : (
            <Empty title={data.total === null ? "No data" : "No flows"} />
          )
        }
      </Loaded>
    </Card>
  );
}

export function Rankings({ params, said }: { params: Params; said?: string[] }) {
  return (
    <div class="columns">
      {rankings.map(([by, title]) => (
        <TopCard key={by} by={by} title={title} params={params} said={said} />
      ))}
    </div>
  );
}

function Traffic({ series }: { series: Series }) {
  if (series.forward.total.avg === null) {
    return (
      <Empty title="No data for this time range">
        Its traffic is unknown. Point a router's NetFlow, IPFIX or sFlow at this host (UDP 2055, 4739 or 6343 by
        default), load a capture with <code>weir import</code>, or try <code>weir demo</code>. If flows are arriving,
        widen the range.
      </Empty>
    );
  }
  if (series.forward.total.avg === 0) {
    return (
      <Empty title="No flows in this time range">
        Exporters were heard, and none of their traffic counts here. Widen the range, or count every sighting.
      </Empty>
    );
  }
  return (
    <>
      <TimeChart series={series} stacked size="short" />
      <p class="legend">
        {series.forward.rows.map((row, i) => (
          <span key={row.filter}>
            <Swatch colour={colour(i, row)} />
            {row.other ? "Other" : row.key[0]?.name || row.key[0]?.value}
          </span>
        ))}
      </p>
    </>
  );
}

export function Overview({ params: given }: { params: Params }) {
  const params = { from: given.from ?? "1h", to: given.to, count: given.count ?? "auto" };
  // Left to itself, each exporter would count all that passes it, and their sum is not the network's traffic.
  const counted = params.count === "auto" ? "entering" : params.count;
  const bits = useQuery("series", { ...params, count: counted, by: "exporter", limit: "8" });
  const packets = useQuery("series", { ...params, unit: "packets" });
  const system = useQuery("system", {});
  const state = system.data;
  const unknown = state && whyUnknown(state, "exporters");
  const systemLink = (text: string) => <Link to={href("system")}>{text}</Link>;
  return (
    <>
      <div class="controls">
        <Range params={params} shown={bits.data} />
        <Counting params={params} />
      </div>
      <UnderWay />
      <div class="figures">
        <Current id="bits" title="Traffic" series={bits.data} />
        <Current id="packets" title="Packets" series={packets.data} />
        <Figure
          id="exporters"
          title="Exporters"
          detail={unknown ?? (state ? `${count(state.routers.length)} BMP sessions` : "")}
        >
          {unknown ? "Unknown" : state && count(state.exporters.length)}
        </Figure>
        <Figure id="health" title="Health" detail={state?.problems.length === 0 ? "nothing is wrong" : ""}>
          {state && (
            <span class={state.problems.length > 0 ? "bad" : "good"}>
              {state.problems.length > 0 ? `${state.summary.length} to check` : "Good"}
            </span>
          )}
        </Figure>
      </div>
      {(system.failure || !!state?.problems.length) && (
        <Card id="problems" title="What is wrong" aside={systemLink("See all")}>
          <Loaded query={system}>{(data) => <Problems problems={data.summary.slice(0, problemsShown)} />}</Loaded>
        </Card>
      )}
      <Card
        id="traffic"
        title={counted === "entering" ? "Traffic by the exporter where it enters" : "Traffic by exporter"}
        aside={bits.data && period(bits.data.from, bits.data.to)}
      >
        <Notes notes={bits.data?.notes} />
        <NeedsSampling answer={bits.data} />
        <Loaded query={bits}>{(series) => <Traffic series={series} />}</Loaded>
      </Card>
      <Rankings params={params} said={bits.data?.notes} />
    </>
  );
}

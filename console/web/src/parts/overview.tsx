// What the operator's overview and the tenant's have in common.

import { useQuery } from "../api";
import { duration, moment, rate } from "../format";
import type { Series } from "../types";
import { href, type Params } from "../view";
import { zone } from "../zone";
import { Card, Empty, Loaded, Notes } from "./Card";
import { Ranking } from "./groups";
import { Headline } from "./Headline";
import { Link } from "./Link";
import { Rate } from "./values";

const rankings = [
  ["src_as", "Top source ASes"],
  ["dst_as", "Top destination ASes"],
  ["src_port", "Top source ports"],
  ["dst_port", "Top destination ports"],
  ["src_country", "Top source countries"],
  ["dst_country", "Top destination countries"],
] as const;

/** How long routers may take to report a flow, with the usual active timeouts. */
const reportingSeconds = 300;

/** The rate in the newest whole bucket that has data. If that is long past, the present rate is unknown. */
export function Current({ id, title, series }: { id: string; title: string; series: Series | undefined }) {
  if (!series) return <Headline card id={id} title={title} />;
  const { points } = series.forward.total;
  const whole = series.seconds.lastIndexOf(series.step);
  const newest = whole < 0 ? points.length - 1 : whole;
  const known = points.map((point, i) => point !== null && i <= newest).lastIndexOf(true);
  const [value, start] = [points[known] ?? null, moment((series.times[known] ?? 0) * 1000)];
  const current = known >= 0 && (newest - known) * series.step <= Math.max(reportingSeconds, series.step);
  const last = known < 0 ? "no data in this range" : `last ${rate(value, series.unit)}, at ${start}`;
  return (
    <Headline card id={id} title={title} value={<Rate value={current ? value : null} unit={series.unit} />}>
      {current ? `the ${duration(series.step)} from ${start.slice(11)} ${zone()}` : last}
    </Headline>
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

import { useQuery } from "../api";
import { TimeChart } from "../charts/TimeChart";
import { count, countOf, period } from "../format";
import { UnderWay } from "../parts/attacks";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Counting } from "../parts/fields";
import { Headline } from "../parts/Headline";
import { Link } from "../parts/Link";
import { NeedsSampling } from "../parts/NeedsSampling";
import { Current, Rankings } from "../parts/overview";
import { Problems, whyUnknown } from "../parts/Problems";
import { Range } from "../parts/Range";
import { Swatch } from "../parts/values";
import { colour } from "../theme";
import type { Series, StatusOverview } from "../types";
import { href, type Params } from "../view";

const problemsShown = 3;

function Exporters({ system }: { system: StatusOverview | undefined }) {
  const unknown = system && whyUnknown(system, "exporters");
  const up = system?.routers.filter((router) => router.state !== "down");
  return (
    <Headline
      card
      id="exporters"
      title="Exporters"
      value={unknown ? "Unknown" : system && count(system.exporters.length)}
    >
      {unknown ?? (up && countOf(up.length, "BMP session"))}
    </Headline>
  );
}

function Health({ system }: { system: StatusOverview | undefined }) {
  const fine = system?.problems.length === 0;
  const value = system && (
    <span class={fine ? "good" : "bad"}>{fine ? "Good" : `${system.summary.length} to check`}</span>
  );
  return (
    <Headline card id="health" title="Health" value={value}>
      {fine && "nothing is wrong"}
    </Headline>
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
        <Exporters system={state} />
        <Health system={state} />
      </div>
      {(system.failure || !!state?.problems.length) && (
        <Card id="problems" title="What is wrong" aside={<Link to={href("system")}>See all</Link>}>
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

import { useQuery } from "../api";
import { TimeChart } from "../charts/TimeChart";
import { period } from "../format";
import { UnderWay } from "../parts/attacks";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Current, Rankings } from "../parts/overview";
import { Range } from "../parts/Range";
import { useUser } from "../user";
import type { Params } from "../view";

/** A customer's first page: its traffic, and nothing of the network that carries it. */
export function TenantOverview({ params: given }: { params: Params }) {
  const params = { from: given.from ?? "1h", to: given.to };
  const { tenant } = useUser();
  const bits = useQuery("series", params);
  const packets = useQuery("series", { ...params, unit: "packets" });
  return (
    <>
      <div class="controls">
        <Range params={params} shown={bits.data} />
      </div>
      <div class="figures">
        <Current id="bits" title="Traffic" series={bits.data} />
        <Current id="packets" title="Packets" series={packets.data} />
      </div>
      <UnderWay />
      <Card id="traffic" title={`Traffic of ${tenant}`} aside={bits.data && period(bits.data.from, bits.data.to)}>
        <Notes notes={bits.data?.notes} />
        <Loaded query={bits}>
          {(series) =>
            series.forward.total.avg ? (
              <TimeChart series={series} stacked size="short" />
            ) : (
              <Empty title={series.forward.total.avg === null ? "This traffic is unknown" : "No traffic"}>
                Try a wider time range.
              </Empty>
            )
          }
        </Loaded>
      </Card>
      <Rankings params={params} said={bits.data?.notes} />
    </>
  );
}

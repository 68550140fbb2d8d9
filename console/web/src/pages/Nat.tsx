import { useQuery } from "../api";
import { exactMoment } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Choice, type Options, Text } from "../parts/fields";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import { Zone } from "../parts/Zone";
import type { Holder, NAT } from "../types";
import type { Params } from "../view";
import { zoned } from "../zone";

const protocols: Options = [
  ["", "Any"],
  ["tcp", "TCP"],
  ["udp", "UDP"],
  ["icmp", "ICMP"],
];
const protocolNames: Record<number, string> = { 0: "all", 1: "ICMP", 6: "TCP", 17: "UDP" };

// A port can change hands within a second, so milliseconds are shown.
const fields: Field<Holder>[] = [
  { title: "Subscriber", cell: (h) => <span class="value">{h.subscriber}</span> },
  { title: "VRF", cell: (h) => h.vrf || "global" },
  { title: "Ports", cell: (h) => (h.port_start === h.port_end ? h.port_start : `${h.port_start}–${h.port_end}`) },
  { title: "Protocol", cell: (h) => protocolNames[h.proto] ?? h.proto },
  { title: "Kind", cell: (h) => h.kind.replace("_", " ") },
  { title: "From", zoned: true, cell: (h) => (h.from ? exactMoment(h.from) : "unknown") },
  { title: "To", zoned: true, cell: (h) => (h.to ? exactMoment(h.to) : "not released") },
  { title: "Exporter", cell: (h) => h.exporter },
  { title: "Site", cell: (h) => h.site },
];

function Verdict({ answer }: { answer: NAT }) {
  if (answer.holders.length === 0) {
    return <Empty title={answer.outcome === "none" ? "Nobody held it" : "Unknown"}>{answer.summary}</Empty>;
  }
  return (
    <>
      <p>
        <span class={`badge ${answer.outcome === "held" ? "good" : "bad"}`}>{answer.outcome}</span> {answer.summary}
      </p>
      <Table fields={fields} rows={answer.holders} />
    </>
  );
}

export function NatPage({ params }: { params: Params }) {
  const { address, at, proto } = params;
  const query = useQuery("nat", address ? { address, at, proto } : undefined);
  return (
    <>
      <div class="controls">
        <Text name="address" label="Outside address and port" params={params} placeholder="203.0.113.7:40312" />
        <Text name="at" label={zoned("At")} params={params} placeholder="now" />
        <Zone />
        <Choice name="proto" label="Protocol" params={params} options={protocols} />
      </div>
      <Card id="nat" title="Who was behind the NAT?">
        {address ? (
          <Loaded query={query}>
            {(data) => (
              <>
                <Verdict answer={data} />
                <Notes notes={data.notes} />
                {data.sql && (
                  <Source answer={data} endpoint="nat" params={{ address, proto }} pin={{ at: data.from }} />
                )}
              </>
            )}
          </Loaded>
        ) : (
          <Empty title="Type an address and a port, and press Enter">
            You get the subscriber who held that port at the time you choose. Your translators must send NAT events or
            port blocks over IPFIX or NetFlow v9.
          </Empty>
        )}
      </Card>
    </>
  );
}

import { apiURL, useQuery } from "../api";
import { count } from "../format";
import { AlertTable, AttackTable } from "../parts/attacks";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Choice, type Options, Text } from "../parts/fields";
import { ActionTable, announces, BlockForm, Mode, RuleTable } from "../parts/mitigation";
import { Polling } from "../parts/Polling";
import { Zone } from "../parts/Zone";
import { useUser } from "../user";
import type { Params } from "../view";
import { zoned } from "../zone";
import { AttackPage } from "./Attack";

const states: Options = [
  ["", "All"],
  ["active", "Under way"],
  ["ended", "Ended"],
];

function Rules() {
  const { data } = useQuery("attacks/rules", {});
  if (!data || (data.rules.length === 0 && !announces(data.mode))) return null;
  return (
    <Card id="rules" title="Rules" aside={<Mode mode={data.mode} />}>
      {data.rules.length > 0 ? (
        <RuleTable rules={data.rules} mode={data.mode} />
      ) : (
        <p class="caption">No rule is in force or proposed.</p>
      )}
      {announces(data.mode) && <BlockForm />}
    </Card>
  );
}

function History() {
  const alerts = useQuery("alerts", { limit: "20" }).data?.alerts;
  const actions = useQuery("attacks/log", { limit: "20" }).data?.actions;
  return (
    <>
      {!!alerts?.length && (
        <Card id="alerts" title="Alerts" aside={<a href={apiURL("alerts", { format: "csv", limit: "100000" })}>CSV</a>}>
          <AlertTable alerts={alerts} />
        </Card>
      )}
      {!!actions?.length && (
        <Card
          id="actions"
          title="Who did what"
          aside={<a href={apiURL("attacks/log", { format: "csv", limit: "100000" })}>CSV</a>}
        >
          <ActionTable actions={actions} />
        </Card>
      )}
    </>
  );
}

function AttackList({ params }: { params: Params }) {
  // Its own names, since the range of the other pages must not hide what is under way.
  const question = { target: params.target, state: params.state, from: params.since, to: params.until };
  const query = useQuery("attacks", question);
  const operator = useUser().role !== "tenant";
  return (
    <>
      <div class="controls">
        <Text name="target" label="Address or prefix" params={params} placeholder="any" />
        <Choice name="state" label="State" params={params} options={states} />
        <Text name="since" label={zoned("From")} params={params} placeholder="the first" />
        <Text name="until" label={zoned("To")} params={params} placeholder="now" />
        <Zone />
      </div>
      {operator && <Rules />}
      <Card
        id="attacks"
        title="Attacks"
        aside={<a href={apiURL("attacks", { ...question, format: "csv", limit: "100000" })}>CSV</a>}
      >
        <Notes notes={query.data?.notes} />
        <Loaded query={query}>
          {(data) =>
            data.total > 0 ? (
              <>
                <AttackTable attacks={data.attacks} />
                {data.total > data.attacks.length && (
                  <p class="caption">
                    These are {count(data.attacks.length)} of {count(data.total)}. Narrow the search, or take the CSV.
                  </p>
                )}
              </>
            ) : (
              <Empty title={Object.values(question).some(Boolean) ? "No attack matches" : "No attacks found"}>
                {operator && "Weir watches detect.networks, or else the networks with the role own or customer."}
              </Empty>
            )
          }
        </Loaded>
      </Card>
      {operator && <History />}
    </>
  );
}

export function AttacksPage({ params }: { params: Params }) {
  return (
    <Polling>{params.id ? <AttackPage key={params.id} params={params} /> : <AttackList params={params} />}</Polling>
  );
}

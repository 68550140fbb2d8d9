package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	kafkagroup "github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/routes/history"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

func (a *app) resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume --partition N --from TIME",
		Short: "Restart a partition that a worker has stopped, from a given time",
		Long: "A worker stops a partition if its topic has changed and it cannot tell which records are stored already.\n" +
			"`weir status` then prints the command to run. The partition continues with the first record received at or after --from.\n" +
			"Workers may keep running, and a partition that is not stopped is not affected.",
		Example: `  weir resume --partition 2 --from 2026-12-24T13:05:09.120Z`,
		Args:    cobra.NoArgs,
	}
	topic := cmd.Flags().String("topic", schemas.TopicFlows, "the `topic`: "+schemas.TopicFlows+", or "+schemas.TopicBMP+" for the route history")
	partition := cmd.Flags().Int32("partition", 0, "the partition's `number`")
	fromText := cmd.Flags().String("from", "", "store the records from this `time` on, "+timeparse.Help)
	_ = cmd.MarkFlagRequired("partition") // declared above
	_ = cmd.MarkFlagRequired("from")
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) error {
		offsets := kafkagroup.Offsets{Group: env.Config.Worker.Group, Topic: *topic, Partition: *partition}
		from, err := timeparse.Time(*fromText, time.Now())
		switch {
		case err != nil:
			return usagef("--from: %w", err)
		case *partition < 0:
			return usagef("--partition must not be negative")
		case *topic == schemas.TopicBMP:
			offsets.Group += "." + history.GroupName
		case *topic != schemas.TopicFlows:
			return usagef("--topic takes %s or %s", schemas.TopicFlows, schemas.TopicBMP)
		}
		if offsets.Client, err = env.Kafka.NewClient(cmd.Context()); err != nil {
			return err
		}
		defer offsets.Client.Close()
		rest, err := exactlyonce.KafkaLog{Cluster: env.Kafka, Offsets: offsets}.Resume(cmd.Context(), from)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "If partition %d of %s is stopped, it continues at offset %d, with %d records to store.\n",
			*partition, *topic, rest.Start, rest.End-rest.Start)
		return err
	})
	return cmd
}

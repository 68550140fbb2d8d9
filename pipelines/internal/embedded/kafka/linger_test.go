package kafka

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/weirtest"
)

// The broker alone forgets the timer of every second such member, so there are twelve.
func TestMembersThatDieWhileJoiningExpire(t *testing.T) {
	const group, dying = "group", 12
	env, ctx := embeddedEnv(t), t.Context()
	join := func(ctx context.Context, client *kgo.Client, instance, member string, session time.Duration) (*kmsg.JoinGroupResponse, error) {
		return (&kmsg.JoinGroupRequest{
			Group: group, InstanceID: &instance, MemberID: member,
			SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: 600_000,
			ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "test"}},
		}).RequestWith(ctx, client)
	}
	withBroker(t, env, func(leader *kgo.Client) {
		awaitMembers := func(want int) {
			t.Helper()
			weirtest.Eventually(t, func() error {
				if got := len(must(kadm.NewClient(leader).DescribeGroups(ctx, group))[group].Members); got != want {
					return fmt.Errorf("the group has %d members, want %d", got, want)
				}
				return nil
			})
		}
		id := must(join(ctx, leader, "leader", "", 10*time.Minute)).MemberID

		alive, kill := context.WithCancel(ctx)
		dead := make(chan error)
		for i := range dying {
			client := must(env.Kafka.NewClient(ctx))
			go func() {
				_, err := join(alive, client, fmt.Sprint(i), "", time.Second)
				client.Close()
				dead <- err
			}()
		}
		awaitMembers(1 + dying)
		kill()
		for range dying {
			if <-dead == nil {
				t.Error("a member's join was answered before it died")
			}
		}

		joined := must(join(ctx, leader, "leader", id, 10*time.Minute))
		must(0, kerr.ErrorForCode(joined.ErrorCode))
		must((&kmsg.SyncGroupRequest{Group: group, Generation: joined.Generation, MemberID: id}).RequestWith(ctx, leader))
		awaitMembers(1)
	})
}

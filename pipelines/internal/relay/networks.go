package relay

import (
	"bytes"
	"context"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/knowledge"
)

// NetworksStore is the store whose entries name networks for enrichment.
const NetworksStore = "networks"

// mirrorNetworks keeps a copy of that store in this site's Kafka. Workers read
// the copy, not the mesh, so they have the networks while the master is
// unreachable, even after a restart.
func (r *relay) mirrorNetworks(ctx context.Context) (err error) {
	store := r.masters[NetworksStore]
	if store == nil {
		if store, err = r.node.Clone(NetworksStore); err != nil {
			return err
		}
		defer store.Close()
	}
	return r.persist(ctx, "this site's copy of the networks store", func(working func()) error {
		var log *keyLog
		return store.Watch(ctx, func(changes []overlay.Change) (err error) {
			values := map[string][]byte{}
			if log == nil { // the changes are the whole store, so all else has gone
				if log, err = openKeyLog(ctx, r.env, r.client, knowledge.TopicNetworks); err != nil {
					return err
				}
				for key := range log.values {
					values[key] = nil
				}
			}
			for _, c := range changes {
				values[c.Key] = nil
				if text, isText := c.Value.Any().(string); isText && !c.Removes() {
					values[c.Key] = []byte(text)
				}
			}
			for key, value := range values {
				if held, found := log.values[key]; found == (value != nil) && bytes.Equal(held, value) {
					delete(values, key)
				}
			}
			if err = log.save(ctx, values); err == nil {
				working()
			}
			return err
		})
	})
}

package relay

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
)

// A master is blank until its store's first write: it is new, or has lost its
// Kafka. It says so by offering a channel of this prefix and the store's name,
// so that its emptiness is not taken for someone's wish to erase everything.
const blankPrefix = "$blank/"

// flagBlank must be called before the node becomes the store's master. Calling
// written takes the flag down.
func (r *relay) flagBlank(store string, log *statelog.Table) (written func(), err error) {
	if log.Records > 0 {
		return func() {}, nil
	}
	flag, err := r.node.Produce(blankPrefix + store)
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(flag.Close), nil
}

// vouchForEmpty says why a store that looks empty may not be so.
func (r *relay) vouchForEmpty(store string) error {
	for _, n := range r.node.Nodes() {
		if slices.Contains(n.Offers, blankPrefix+store) && r.trustsMaster(n.Site) {
			return fmt.Errorf("%s is a master of the store, and has never held an entry", n.ID)
		}
	}
	if len(r.node.Masters(store)) == 0 {
		return errors.New("the master that had none is gone")
	}
	return nil
}

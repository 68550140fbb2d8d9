package relay

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
)

// A master is blank until the first write to its store, because it is new or has lost its
// Kafka. A blank master offers a channel named blankPrefix plus the store's name. Other sites
// then keep their copies, where they would otherwise conclude that every key had been erased.
const blankPrefix = "$blank/"

// announceBlank offers that channel if the store's topic is empty, until written is called. Call
// it before the node becomes the store's master.
func (r *relay) announceBlank(store string, log *statelog.Table) (written func(), err error) {
	if log.Records > 0 {
		return func() {}, nil
	}
	flag, err := r.node.Produce(blankPrefix + store)
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(flag.Close), nil
}

// confirmEmpty returns an error if a store that looks empty may only have a blank master.
func (r *relay) confirmEmpty(store string) error {
	for _, n := range r.node.Nodes() {
		if slices.Contains(n.Offers, blankPrefix+store) && r.trustsMaster(n.Site) {
			return fmt.Errorf("%s is a master of the store, and has never held an entry", n.ID)
		}
	}
	if len(r.node.Masters(store)) == 0 {
		return errors.New("the master that sent it is no longer reachable")
	}
	return nil
}

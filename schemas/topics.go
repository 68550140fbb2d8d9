package schemas

import "strings"

// Weir's own Kafka topics.
const (
	TopicFlows    = "weir.flows"    // flow datagrams
	TopicBMP      = "weir.bmp"      // routes, as routers sent them
	TopicRIB      = "weir.rib"      // RIB checkpoints
	TopicResend   = "weir.resend"   // sessions to close, so that their routers send all routes again
	TopicImports  = "weir.imports"  // which files have been imported
	TopicState    = "weir.state"    // decoder checkpoints
	TopicMetadata = "weir.metadata" // what polls and downloads returned
	TopicNetworks = "weir.networks" // a site's copy of the networks store; a null value erases its key
	TopicRPKI     = "weir.rpki"     // validated ROA payloads, and their changes
	TopicRegistry = "weir.registry" // the registry's log
	TopicStatus   = "weir.status"   // the status reports of running processes
	TopicAttacks  = "weir.attacks"  // the records of attacks
	TopicDetect   = "weir.detect"   // the detector's position and baselines

	TopicResponses = "weir.responses" // mitigation rules, their log, alerts, and what has been sent
	TopicRequests  = "weir.requests"  // requests to block, unblock or approve

	// TopicStorePrefix, followed by a store's name, is the topic of that store.
	TopicStorePrefix = "weir.store."
	// TopicClonePrefix, followed by a store's name, is a site's copy of a store whose master is elsewhere.
	TopicClonePrefix = "weir.clone."
)

// IsSiteTopic reports whether a topic holds state that is true only of the site
// that wrote it, so that no relay may copy it.
func IsSiteTopic(name string) bool {
	switch name {
	case TopicRIB, TopicImports, TopicState, TopicNetworks, TopicRPKI, TopicRegistry, TopicStatus, TopicAttacks, TopicDetect, TopicResponses, TopicRequests:
		return true
	}
	return strings.HasPrefix(name, TopicStorePrefix) || strings.HasPrefix(name, TopicClonePrefix)
}

// IsWeirTopic reports whether Weir keeps a topic's name for itself.
func IsWeirTopic(name string) bool {
	return name == TopicFlows || name == TopicBMP || name == TopicResend || name == TopicMetadata || IsSiteTopic(name)
}

package rib

import "github.com/weirflow/weir/schemas"

// Stats describes a RIB.
type Stats struct {
	Prefixes int
	Bytes    int64 // the shared prefix index, without the routers
	Routers  []RouterStats
}

// RouterStats describes one router as of its last Publish.
type RouterStats struct {
	ID          schemas.RouterID
	Name        string
	Closed      bool
	Outdated    bool // it has VPN routes from a checkpoint of format 1, which lack their targets
	Routes      int
	Attributes  int    // distinct sets
	Updates     uint64 // routes announced or withdrawn
	Refused     uint64 // routes past a limit
	Compactions uint64
	Bytes       int64
	History     schemas.Timestamp // lookups are exact from this time on
	Peers       []PeerStats
}

// PeerStats describes one peer of a router.
type PeerStats struct {
	Peer      schemas.Peer
	TableName string
	Up        bool
	Routes    int
	Updates   uint64
}

// Stats describes the RIB. It does not wait for writers.
func (r *RIB) Stats() Stats {
	st := r.state.Load()
	stats := Stats{Prefixes: st.Index.Len(), Bytes: st.Index.Bytes()}
	for _, v := range st.Views {
		router := RouterStats{
			ID: v.ID, Name: v.Name, Closed: v.Closed, Outdated: v.Outdated, Routes: v.Routes, Attributes: v.Attributes,
			Updates: v.Updates, Refused: v.Refused, Compactions: v.Compactions, Bytes: v.Bytes, History: v.History,
		}
		for _, p := range v.Peers {
			info := p.Info.Load()
			router.Peers = append(router.Peers, PeerStats{info.ID, info.TableName, info.Up && !v.Closed, int(p.Routes.Load()), p.Updates.Load()})
		}
		stats.Routers = append(stats.Routers, router)
	}
	return stats
}

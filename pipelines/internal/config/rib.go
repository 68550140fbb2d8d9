package config

import (
	"errors"
	"net/netip"
	"time"

	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/schemas"
)

// RIB sets which routes are kept, and for how long.
type RIB struct {
	Kinds           []string      `koanf:"kinds" doc:"The views to keep: loc, adj-in-post, adj-in-pre, adj-out-post and adj-out-pre. Empty means all. Adj-RIB-Out is stored only in the table routes."`
	RDs             []RD          `koanf:"rds" doc:"The route distinguishers to keep, where 0:0 is the global table. Empty means all."`
	KeepASPaths     bool          `koanf:"keep_as_paths" doc:"Keep whole AS paths in memory. Without them a flow's path is only its origin AS."`
	KeepCommunities bool          `koanf:"keep_communities" doc:"Keep communities and large communities in memory."`
	Aliases         []RouterAlias `koanf:"aliases" doc:"Exporters whose BMP router cannot be found by address or name."`
	VRFs            []VRF         `koanf:"vrfs" doc:"VRFs whose table or import targets cannot be learned from the routers."`
	AddPath         []AddPath     `koanf:"add_path" doc:"Routers whose Peer Up messages are wrong about ADD-PATH."`

	Grace              time.Duration `koanf:"grace" doc:"How long a router's routes serve flows after its BMP session ends."`
	Settle             time.Duration `koanf:"settle" doc:"How long a router's old routes are kept after it reconnects, if it sends no End-of-RIB."`
	SessionTimeout     time.Duration `koanf:"session_timeout" doc:"A session whose collector writes nothing for this long counts as ended."`
	CheckpointInterval time.Duration `koanf:"checkpoint_interval" doc:"How often the routes are saved to Kafka."`
	MemoryLimit        Size          `koanf:"memory_limit" doc:"Above this size, the RIB drops the old routes that waiting flows need. It never drops current routes."`
	MaxRoutes          int           `koanf:"max_routes" doc:"The most routes that one router may have."`
}

// RouterAlias ties an exporter to a BMP router.
type RouterAlias struct {
	Exporter   netip.Addr `koanf:"exporter" doc:"The exporter's address."`
	Site       string     `koanf:"site" doc:"The exporter's site. Empty means any."`
	Router     netip.Addr `koanf:"router" doc:"The source address of the router's BMP session."`
	RouterSite string     `koanf:"router_site" doc:"The router's site. Empty means the exporter's."`
}

// VRF says what routers do not tell of a VRF.
type VRF struct {
	Subnet        Subnet `koanf:"subnet" doc:"The exporters that use this name or id. Empty means all. The first matching entry applies."`
	Name          string `koanf:"name" doc:"The VRF's name, as exporters give it."`
	ID            uint32 `koanf:"id" doc:"The VRF's id in flows, for exporters that give no name."`
	RD            string `koanf:"rd" doc:"The VRF's route distinguisher, or 0:0 if BGP shows its routes as the global table."`
	ImportTargets []RD   `koanf:"import_targets" doc:"The route targets that the VRF with this distinguisher imports. Empty means those that it exports."`
}

// Distinguisher returns the RD of a valid entry.
func (v *VRF) Distinguisher() schemas.RD {
	rd, _ := routeview.ParseRD(v.RD)
	return rd
}

func (v *VRF) validate(key string) error {
	rd, err := routeview.ParseRD(v.RD)
	return errors.Join(
		require(err == nil, key+".rd", "%v", err),
		require(v.Name != "" || v.ID != 0 || len(v.ImportTargets) > 0, key, "give name, id or import_targets"),
		require(err != nil || rd != 0 || len(v.ImportTargets) == 0, key+".import_targets", "the global table imports nothing"),
	)
}

// AddPath overrides what routers negotiated.
type AddPath struct {
	Subnet Subnet `koanf:"subnet" doc:"The routers' address or prefix. Empty means all. The first matching entry applies."`
	Mode   string `koanf:"mode" doc:"always or never: whether prefixes carry path identifiers. auto follows Peer Up."`
}

func defaultRIB() RIB {
	return RIB{
		KeepASPaths:        true,
		KeepCommunities:    true,
		Grace:              5 * time.Minute,
		Settle:             5 * time.Minute,
		SessionTimeout:     time.Minute,
		CheckpointInterval: time.Hour,
		MemoryLimit:        4 << 30,
		MaxRoutes:          50_000_000,
	}
}

func (r *RIB) validate() error {
	return errors.Join(
		someOf("rib.kinds", r.Kinds, "loc", "adj-in-post", "adj-in-pre", "adj-out-post", "adj-out-pre"),
		each("rib.aliases", r.Aliases, func(a *RouterAlias, key string) error {
			a.Exporter, a.Router = a.Exporter.Unmap(), a.Router.Unmap()
			return require(a.Exporter.IsValid() && a.Router.IsValid(), key, "give exporter and router, each as an IP address")
		}),
		each("rib.vrfs", r.VRFs, (*VRF).validate),
		each("rib.add_path", r.AddPath, func(a *AddPath, key string) error {
			return oneOf(key+".mode", &a.Mode, "always", "never", "auto")
		}),
		require(r.Grace >= 0, "rib.grace", "must not be negative"),
		positive("rib.settle", r.Settle),
		require(r.SessionTimeout >= 10*time.Second, "rib.session_timeout",
			"%v must be at least 10s, since a collector reports a quiet session only every few seconds", r.SessionTimeout),
		require(r.CheckpointInterval >= time.Second, "rib.checkpoint_interval", "%v must be at least 1s", r.CheckpointInterval),
		positive("rib.memory_limit", r.MemoryLimit),
		positive("rib.max_routes", r.MaxRoutes),
	)
}

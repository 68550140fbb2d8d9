package gnmi

import (
	"slices"

	"github.com/weirflow/weir/pipelines/internal/config"
)

type paths = []config.GNMIPath

const (
	openConfigPort = "/interfaces/interface[name]"
	openConfigSub  = openConfigPort + "/subinterfaces/subinterface[index]"
)

var openConfig = config.GNMIModel{
	Name: "openconfig", Origin: "openconfig", Hostname: "/system/state/hostname",
	Interfaces: []config.GNMIInterfaces{{
		Index: openConfigPort + "/state/ifindex", Description: openConfigPort + "/state/description",
		Speed:    paths{openConfigPort + "/ethernet/state/port-speed", openConfigPort + "/aggregation/state/lag-speed"},
		Counters: openConfigPort + "/state/counters", Status: openConfigPort + "/state/oper-status",
	}, {
		Index: openConfigSub + "/state/ifindex", Description: openConfigSub + "/state/description",
		Counters: openConfigSub + "/state/counters", Status: openConfigSub + "/state/oper-status",
	}},
}

// srLinux follows the YANG modules srl_nokia-interfaces and srl_nokia-interfaces-lag.
var srLinux = config.GNMIModel{
	Name: "srlinux", Hostname: "/system/name/host-name",
	Interfaces: []config.GNMIInterfaces{{
		Index: "/interface[name]/ifindex", Description: "/interface[name]/description",
		Speed:    paths{"/interface[name]/ethernet/port-speed", "/interface[name]/lag/lag-speed"},
		Counters: "/interface[name]/statistics", Status: "/interface[name]/oper-state",
	}, {
		Index: "/interface[name]/subinterface[index]/ifindex", Description: "/interface[name]/subinterface[index]/description",
		Counters: "/interface[name]/subinterface[index]/statistics", Status: "/interface[name]/subinterface[index]/oper-state",
	}},
}

// srOS follows the YANG modules nokia-state and nokia-conf. Flows name IP interfaces, which have two
// indexes: if-index is unique within a routing instance, and system-if-index in the router.
// Their statistics leave out what is not IP, so only ports and LAGs give counters.
// The modules give a LAG's bandwidth no unit, so its speed stays unknown.
func srOS(name string, index config.GNMIPath, instances ...config.GNMIPath) config.GNMIModel {
	m := config.GNMIModel{Name: name, Hostname: "/state/system/oper-name"}
	for _, list := range (paths{"/port[port-id]", "/lag[lag-name]"}) {
		m.Interfaces = append(m.Interfaces, config.GNMIInterfaces{
			Index: "/state" + list + "/if-index", Description: "/configure" + list + "/description",
			Counters: "/state" + list + "/statistics", Status: "/state" + list + "/oper-state",
		})
	}
	m.Interfaces[0].Speed = paths{"/state/port[port-id]/ethernet/oper-speed"}
	for _, instance := range instances {
		list := instance + "/interface[interface-name]"
		m.Interfaces = append(m.Interfaces, config.GNMIInterfaces{
			Index: "/state" + list + "/" + index, Name: "/state" + list + "/interface-name", Description: "/configure" + list + "/description",
		})
	}
	m.Interfaces[2].Parent = "/configure" + instances[0] + "/interface[interface-name]/port"
	return m
}

var builtIn = []config.GNMIModel{
	openConfig, srLinux,
	srOS("sros", "if-index", "/router[router-name=Base]", "/service/ies[service-name]"),
	srOS("sros-global", "system-if-index", "/router[router-name]", "/service/ies[service-name]", "/service/vprn[service-name]"),
}

// modelsFor lists the models to try for a target. It lists sros-global only if the
// target names it, because a router answers to it and to sros alike.
func modelsFor(target config.GNMITarget, custom []config.GNMIModel) []config.GNMIModel {
	return slices.DeleteFunc(slices.Concat(custom, builtIn), func(m config.GNMIModel) bool {
		return m.Name != target.Model && (target.Model != "" || m.Name == "sros-global")
	})
}

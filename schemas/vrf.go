package schemas

import "strings"

// VRF is what a flow says of the routing table that one of its addresses is in.
type VRF struct {
	ID   uint32 // the exporter's own number for it
	RD   RD
	Name string
}

// IOSXRGlobalVRF is the VRF id of the global table on IOS XR. Other systems number
// it 0 or 1.
const IOSXRGlobalVRF = 0x60000000

// IsGlobal reports whether v is the global table, or unknown.
func (v VRF) IsGlobal() bool {
	if v.Name != "" {
		return v.RD == 0 && IsGlobalVRF(v.Name)
	}
	return v.RD == 0 && (v.ID <= 1 || v.ID == IOSXRGlobalVRF)
}

// IsNamed reports whether v is a VRF that is known by more than its id.
func (v VRF) IsNamed() bool { return v.RD != 0 || !IsGlobalVRF(v.Name) }

// MayNameVRF is a quick test that is false for most flows in the global table,
// and for no other.
func (f *Flow) MayNameVRF() bool {
	return uint64(f.InRD|f.OutRD)|uint64(len(f.InVRFName)|len(f.OutVRFName)) != 0 || (f.InVRF|f.OutVRF)&^IOSXRGlobalVRF != 0
}

// SrcVRF returns the VRF of the flow's source address.
func (f *Flow) SrcVRF() VRF { return f.inVRF().or(f.outVRF()) }

// DstVRF returns the VRF of the flow's destination address.
func (f *Flow) DstVRF() VRF { return f.outVRF().or(f.inVRF()) }

func (f *Flow) inVRF() VRF  { return VRF{f.InVRF, f.InRD, f.InVRFName} }
func (f *Flow) outVRF() VRF { return VRF{f.OutVRF, f.OutRD, f.OutVRFName} }

// or chooses between the VRFs of an address's own side and of the other. The
// core side of a VPN flow is in the global table, so where only one side names
// a VRF, both addresses are in that one.
func (v VRF) or(other VRF) VRF {
	if v.IsGlobal() || !v.IsNamed() && v.ID == other.ID {
		return other
	}
	return v
}

var globalVRFNames = [...]string{"default", "global", "Base", "master", "_public_", "inet.0", "inet6.0"}

// GlobalVRFNames returns what vendors call the global routing table.
func GlobalVRFNames() []string {
	names := globalVRFNames
	return names[:]
}

// IsGlobalVRF reports whether a VRF's name is empty, or is what a vendor calls
// the global routing table.
func IsGlobalVRF(name string) bool {
	if name == "" {
		return true
	}
	for _, global := range &globalVRFNames {
		if len(name) == len(global) && strings.EqualFold(name, global) {
			return true
		}
	}
	return false
}

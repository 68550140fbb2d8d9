package shard

// Origin returns a route's origin as RFC 6811 has it: the last AS of its path, the
// router's own for an empty path, and none, which is 0, for one that ends in a set.
func (v *View) Origin(r Route) (as uint32, isSet bool) {
	if v.attrs[r.attrs+attrRank]&endsInSet != 0 {
		return 0, true
	}
	return v.OriginAS(r), false
}

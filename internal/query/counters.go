package query

import "fmt"

// SampleSeconds is the length of a sample of counters or of health.
const SampleSeconds = 5 * minute

// InterfaceID names an interface. Exporter is its address as ClickHouse writes it.
type InterfaceID struct {
	Site, Exporter string
	Index          uint32
}

// counterRows is what follows FROM to read one row for each interface and sample of a period. It ends in a condition.
func (j *job) counterRows(p Period) string {
	return "interface_counters FINAL WHERE " + j.during(p)
}

// ofInterfaces is a condition, after an AND, that a row of counters is of one of some interfaces.
func (j *job) ofInterfaces(ids []InterfaceID) string {
	if len(ids) == 0 {
		return ""
	}
	var sites, exporters, indexes []string
	for _, id := range ids {
		sites, exporters, indexes = append(sites, id.Site), append(exporters, id.Exporter), append(indexes, fmt.Sprint(id.Index))
	}
	return fmt.Sprintf(" AND (site, exporter, if_index) IN (SELECT Id.1, toIPv6(Id.2), Id.3 FROM (SELECT arrayJoin(arrayZip(%s, %s, %s)) AS Id))",
		j.params.List("String", sites), j.params.List("String", exporters), j.params.List("UInt32", indexes))
}

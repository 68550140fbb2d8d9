package request

import "github.com/weirflow/weir/internal/query"

var exporterRange = []Parameter{from, to, {Name: "exporter", Doc: "Only the exporter with this address or name."}}

// The parameters of the questions about interfaces and about exporters' health.
var (
	Interfaces = exporterRange
	Coverage   = exporterRange
)

// Interfaces reads the parameters in Interfaces.
func (r *Request) Interfaces() query.InterfacesQuestion {
	return query.InterfacesQuestion{Period: r.Period("from", "to"), Exporter: r.Text("exporter")}
}

// Coverage reads the parameters in Coverage.
func (r *Request) Coverage() query.HealthQuestion {
	return query.HealthQuestion{Period: r.Period("from", "to"), Exporter: r.Text("exporter")}
}

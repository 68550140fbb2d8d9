package request

import "github.com/weirflow/weir/internal/query"

// The parameters of the questions about interfaces and about exporters' health.
var (
	Interfaces = []Parameter{from, to, {Name: "exporter", Doc: "Only the exporter with this address or name."}}
	Coverage   = []Parameter{from, to, {Name: "exporter", Doc: "Only the exporter with this address."}}
)

// Interfaces reads the parameters in Interfaces.
func (r *Request) Interfaces() query.InterfacesQuestion {
	return query.InterfacesQuestion{Period: r.Period("from", "to"), Exporter: r.Text("exporter")}
}

// Coverage reads the parameters in Coverage.
func (r *Request) Coverage() query.HealthQuestion {
	q := query.HealthQuestion{Period: r.Period("from", "to")}
	if addr := r.Address("exporter"); addr.IsValid() {
		q.Exporter = addr.String()
	}
	return q
}

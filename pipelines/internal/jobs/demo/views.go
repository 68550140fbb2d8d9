package demo

// ViewSettings declares a dashboard and a view.
func ViewSettings() []string {
	panels := []object{
		{"title": "Into the network", "url": "by=in_if_connectivity&filter=in_if_boundary = external"},
		{"title": "Out of the network", "url": "by=out_if_connectivity&filter=out_if_boundary = external"},
		{"title": "Transit, both directions", "url": "by=out_if_provider&filter=out_if_connectivity = transit&both=true&chart=lines"},
		{"title": "Destinations over a day", "url": "by=dst_as&limit=5&from=24h"},
		{"title": "From customers to destinations", "url": "by=in_if_provider,dst_as&filter=in_if_connectivity = customer&limit=5&chart=sankey"},
	}
	return []string{
		setting("console.dashboards", []object{{"name": "The edge", "from": "6h", "panels": panels}}),
		setting("console.views", []object{{"name": "UDP by source port", "url": "explore?by=src_port&filter=proto = udp&unit=packets&from=1h"}}),
	}
}

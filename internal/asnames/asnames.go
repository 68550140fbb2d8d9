// Package asnames names the networks that most traffic graphs show, for a Weir
// that has been given no list of names.
package asnames

// WellKnown has the names that operators use in speech, not the registries' handles. It is only to be read.
var WellKnown = map[uint32]string{
	// Transit
	174: "Cogent", 701: "Verizon", 1273: "Vodafone Global", 1299: "Arelion", 2914: "NTT", 3257: "GTT",
	3356: "Lumen", 3491: "PCCW Global", 4637: "Telstra Global", 5511: "Orange International", 6453: "Tata Communications",
	6461: "Zayo", 6762: "Sparkle", 6939: "Hurricane Electric", 7473: "Singtel", 8220: "Colt", 9002: "RETN",
	12956: "Telxius", 33891: "Core-Backbone", 37100: "SEACOM", 30844: "Liquid Intelligent Technologies",

	// Content, clouds and CDNs
	714: "Apple", 6185: "Apple", 2906: "Netflix", 40027: "Netflix", 8068: "Microsoft", 8075: "Microsoft",
	15169: "Google", 19527: "Google", 36040: "YouTube", 396982: "Google Cloud", 14618: "Amazon", 16509: "Amazon",
	32934: "Meta", 63293: "Meta", 13335: "Cloudflare", 16625: "Akamai", 20940: "Akamai", 63949: "Akamai Linode",
	54113: "Fastly", 60068: "CDN77", 199524: "Gcore", 21859: "Zenlayer", 19551: "Imperva", 46489: "Twitch",
	32590: "Valve", 6507: "Riot Games", 57976: "Blizzard", 22697: "Roblox", 13414: "X", 14413: "LinkedIn",
	396986: "ByteDance", 138699: "TikTok", 62041: "Telegram", 19679: "Dropbox", 36459: "GitHub", 30103: "Zoom",
	8403: "Spotify", 14907: "Wikimedia", 7941: "Internet Archive", 10310: "Yahoo", 2818: "BBC", 13238: "Yandex", 47541: "VK",
	31898: "Oracle Cloud", 36351: "IBM Cloud", 37963: "Alibaba Cloud", 45102: "Alibaba Cloud", 45090: "Tencent Cloud",
	132203: "Tencent Cloud", 136907: "Huawei Cloud", 22616: "Zscaler",

	// Hosting
	8560: "IONOS", 9009: "M247", 12876: "Scaleway", 14061: "DigitalOcean", 16276: "OVHcloud", 20473: "Vultr",
	24940: "Hetzner", 26496: "GoDaddy", 47583: "Hostinger", 51167: "Contabo", 60781: "Leaseweb",

	// DNS, registries and research
	11537: "Internet2", 112: "AS112", 3333: "RIPE NCC", 19281: "Quad9", 20965: "GEANT", 36692: "Cisco OpenDNS",
	42: "Packet Clearing House", 680: "DFN", 786: "Jisc", 1103: "SURF", 2200: "RENATER",

	// Access in the Americas
	209: "CenturyLink", 577: "Bell Canada", 812: "Rogers", 852: "Telus", 5650: "Frontier", 6167: "Verizon Wireless",
	7018: "AT&T", 7922: "Comcast", 14593: "Starlink", 20115: "Charter", 21928: "T-Mobile US", 22773: "Cox",
	7303: "Telecom Argentina", 8151: "Telmex", 27699: "Vivo", 28573: "Claro Brasil",

	// Access in Europe
	1136: "KPN", 1257: "Tele2", 2119: "Telenor", 2856: "BT", 3209: "Vodafone Germany", 3215: "Orange France",
	3269: "TIM", 3301: "Telia Sweden", 3303: "Swisscom", 3320: "Deutsche Telekom", 3352: "Telefonica Spain",
	5089: "Virgin Media", 5410: "Bouygues Telecom", 5432: "Proximus", 5607: "Sky UK", 5617: "Orange Polska",
	6805: "Telefonica Germany", 6830: "Liberty Global", 8447: "A1 Telekom Austria", 8708: "Digi Romania",
	9121: "Turk Telekom", 12322: "Free", 12389: "Rostelecom", 15557: "SFR", 33915: "VodafoneZiggo",

	// Access in Asia, Oceania and Africa
	1221: "Telstra", 2497: "IIJ", 2516: "KDDI", 3462: "HiNet", 4134: "China Telecom", 4713: "NTT OCN", 4760: "HKT",
	4766: "KT", 4788: "Telekom Malaysia", 4837: "China Unicom", 5384: "Etisalat", 7552: "Viettel", 7713: "Telkom Indonesia",
	8452: "Telecom Egypt", 9299: "PLDT", 9318: "SK Broadband", 9498: "Bharti Airtel", 9808: "China Mobile",
	17676: "SoftBank", 45899: "VNPT", 55836: "Reliance Jio", 58453: "China Mobile International",
}

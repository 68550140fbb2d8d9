package flow

// slot is a meaning that a field can have for a flow.
type slot uint8

const (
	sBytes slot = iota
	sLayer2Bytes
	sPackets
	sSrcAddr
	sDstAddr
	sProto
	sSrcPort
	sDstPort
	sTCPFlags
	sTOS
	sSrcAddr2 // these repeat the seven before: the other family, or a tunnel's inner header
	sDstAddr2
	sProto2
	sSrcPort2
	sDstPort2
	sTCPFlags2
	sTOS2
	sSrcUDPPort
	sDstUDPPort
	sDSCP
	sTTL
	sFragmentOffset
	sFragmentFlags
	sExtensionHeaders
	sIPVersion
	sEType
	sICMP4
	sICMP6
	sICMPType
	sICMPCode
	sICMPType6
	sICMPCode6
	sSrcMAC
	sDstMAC
	sSrcVLAN
	sDstVLAN
	sCustomerVLAN
	sInIf
	sOutIf
	sDirection
	sStatus
	sInVRF
	sOutVRF
	sRD
	sVRFName
	sSrcMask4
	sDstMask4
	sSrcMask6
	sDstMask6
	sSrcNet
	sDstNet
	sSrcAS
	sDstAS
	sDstPeerAS
	sBGPHop4
	sBGPHop6
	sHop4
	sHop6
	sSrcNAT
	sDstNAT
	sSrcPortNAT
	sDstPortNAT
	sPostSrcMAC // these six are fallbacks where a record leaves the better element zero
	sPostDstMAC
	sDot1qVLAN
	sPostDot1qVLAN
	sSrcNAT6
	sDstNAT6
	sStart
	sEnd
	sDuration
	sBootTime
	sSampler
	sSequence
	sRate
	sInterval
	sSpace
	sSampleSize
	sPopulation
	sProbability
	sFlowInterval
	sFlowSpace
	sExporter4
	sExporter6
	sSection
	sFrameSize
	sFlowID
	sEvent
	sEndReason
	sNATEvent
	sBlockStart
	sBlockEnd
	sBlockStep
	sBlockSize
	sOutBytes
	sOutPackets
	sRevBytes
	sRevPackets
	sRevTCPFlags
	sRevTOS
	sRevICMP
	sRevInIf
	sRevOutIf
	sRevStart
	sRevEnd
	sLabel // and the nine after it

	numLabels  = 10
	sJuniper   = sLabel + numLabels // and the seven after it
	numJuniper = 8
	numSlots   = sJuniper + numJuniper
)

// The elements that code refers to by name. Numbers are from IANA's IPFIX
// registry, which NetFlow v9 shares.
const (
	ieOctets           = 1
	ieOutOctets        = 23
	ieSamplingInterval = 34
	ieTCPDstPort       = 183
	ieInitiatorOctets  = 231
	ieIPSection        = 313
	ieMPLSSection      = 316
	ieLayer2Octets     = 352
	ieLayer2Total      = 353

	reversePEN = 29305 // RFC 5103
	ciscoPEN   = 9
	juniperPEN = 2636

	// Cisco's AVC. In NetFlow v9 these have the enterprise bit in place of a PEN.
	ciscoServerBytes, ciscoClientBytes = 8337, 8338
	ciscoClient4, ciscoServer4         = 12236, 12237
	ciscoClient6, ciscoServer6         = 12238, 12239
	ciscoClientPort, ciscoServerPort   = 12240, 12241

	juniperProperties = 137
)

// elements lists the elements that can fill each slot, best first. Those from
// 40000 are what Cisco's ASA sent before IANA had numbers for them.
var elements = [numSlots][]uint16{
	sBytes: {ieOctets, 85, ieInitiatorOctets, 23, ieLayer2Octets, 171, ieLayer2Total}, sPackets: {2, 86, 298, 24, 172}, sOutBytes: {23}, sOutPackets: {24},
	sLayer2Bytes: {ieLayer2Octets}, sCustomerVLAN: {245}, sFragmentOffset: {88}, sFragmentFlags: {197}, sExtensionHeaders: {64},
	sProto: {4}, sSrcPort: {7, 182}, sDstPort: {11, 183}, sSrcUDPPort: {180}, sDstUDPPort: {181},
	sTCPFlags: {6}, sTOS: {5, 55}, sDSCP: {195}, sTTL: {192, 52, 53}, sIPVersion: {60}, sEType: {256},
	sICMP4: {32}, sICMP6: {139}, sICMPType: {176}, sICMPCode: {177}, sICMPType6: {178}, sICMPCode6: {179},
	sSrcMAC: {56, 81}, sDstMAC: {80, 57}, sSrcVLAN: {58, 243}, sDstVLAN: {59, 254},
	sInIf: {10, 252}, sOutIf: {14, 253}, sDirection: {61}, sStatus: {89},
	sInVRF: {234}, sOutVRF: {235}, sRD: {90}, sVRFName: {236},
	sSrcMask4: {9}, sDstMask4: {13}, sSrcMask6: {29}, sDstMask6: {30}, sSrcNet: {44, 170}, sDstNet: {45, 169},
	sSrcAS: {16}, sDstAS: {17}, sDstPeerAS: {128}, sBGPHop4: {18}, sBGPHop6: {63}, sHop4: {15}, sHop6: {62},
	sSrcNAT: {225, 281, 40001, 40057}, sDstNAT: {226, 282, 40002, 40058},
	sSrcPortNAT: {227, 40003}, sDstPortNAT: {228, 40004},
	sPostSrcMAC: {81}, sPostDstMAC: {57}, sDot1qVLAN: {243}, sPostDot1qVLAN: {254},
	sSrcNAT6: {281, 40057}, sDstNAT6: {282, 40058},
	sStart: startElements, sEnd: endElements, sDuration: {ieDurationMicros, ieDurationMillis}, sBootTime: {160},
	sSampler: {302, 48}, sSequence: {301}, sRate: {34, 50}, sInterval: {305, 307}, sSpace: {306, 308},
	sSampleSize: {309}, sPopulation: {310}, sProbability: {311}, sFlowInterval: {396, 398}, sFlowSpace: {397, 399},
	sExporter4: {130}, sExporter6: {131},
	sSection: {315, 104, ieIPSection, ieMPLSSection}, sFrameSize: {312}, sFlowID: {148}, sEvent: {233, 40005},
	sEndReason: {136}, sNATEvent: {230}, sBlockStart: {361}, sBlockEnd: {362}, sBlockStep: {363}, sBlockSize: {364},
	sLabel: {70}, {71}, {72}, {73}, {74}, {75}, {76}, {77}, {78}, {79},
}

// reverseElements is like elements for the enterprise number of biflows.
var reverseElements = [numSlots][]uint16{
	sRevBytes: {1, 85}, sRevPackets: {2, 86}, sRevTCPFlags: {6}, sRevTOS: {5}, sRevICMP: {32, 139},
	sRevInIf: {10}, sRevOutIf: {14}, sRevStart: startElements, sRevEnd: endElements,
}

package control

// Assignment has a benchmark's runner measure one pod. It is sent again with each new Token.
type Assignment struct {
	// Index counts a benchmark's assignments from 0, so that none is carried out twice.
	Index   int    `json:"index"`
	Variant string `json:"variant,omitempty"`

	PodUID string `json:"podUID"`
	PodIP  string `json:"podIP"`
	// Token opens that pod's instruments.
	Token      string `json:"token"`
	ServedName string `json:"servedName"`
	SleepLevel int    `json:"sleepLevel,omitempty"`

	// Model, Image and Node are for the report.
	Model string `json:"model"`
	Image string `json:"image"`
	Node  string `json:"node"`
}

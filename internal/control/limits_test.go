package control

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func FuzzParseReport(f *testing.F) {
	f.Add(`{"id":"a","state":"Awake","journal":[{"seq":1,"kind":"Woke","memory":{"awake":1}}],"share":{"gpus":[{"uuid":"a"}]}}`)
	f.Add(`null`)
	f.Add(`{"journal":[{}` + strings.Repeat(`,{}`, maxJournal) + `]}`)
	f.Add(`{"share":{"gpus":[{}` + strings.Repeat(`,{}`, maxGPUs) + `]}}`)
	f.Fuzz(func(t *testing.T, message string) {
		report, err := parseReport[Report]([]byte(message))
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(json.Valid([]byte(message))).To(BeTrue())
		g.Expect(len(report.Journal)).To(BeNumerically("<=", maxJournal))
		if report.Share != nil {
			g.Expect(len(report.Share.GPUs)).To(BeNumerically("<=", maxGPUs))
		}
	})
}

package vllm

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheStoreIsOnAsVLLMReadsItsVariable(t *testing.T) {
	for value, want := range map[string]bool{"": false, "0": false, "00": false, "1": true, "1\r\n": true, "2": true} {
		t.Setenv(storeVariable, value)
		NewWithT(t).Expect(Launch{}.WithFrontEndFlags().StoresResponses()).To(Equal(want), value)
	}
}

func TestAScriptCanTurnTheStoreOnOrOff(t *testing.T) {
	for _, c := range []struct {
		inEnv, script string
		want          bool
	}{
		{"", `export STORE=1; exec vllm serve "$@"`, true},
		{"", `STORE=1 vllm serve "$@"`, true},
		{"", `exec env STORE=1 vllm serve "$@"`, true},
		{"", `[ -f /on ] && export STORE=1; vllm serve "$@"`, true},
		{"", `STORE=1 true; vllm serve "$@"; export STORE=1`, false},
		{"1", `export STORE=0; vllm serve "$@"`, false},
		{"1", `cd /; vllm serve "$@"`, true},
	} {
		t.Setenv(storeVariable, c.inEnv)
		launch := Launch{Command: []string{"sh", "-c", strings.ReplaceAll(c.script, "STORE", storeVariable), "sh", "m"}}
		NewWithT(t).Expect(launch.WithFrontEndFlags().StoresResponses()).To(Equal(c.want), c.script)
	}
}

func TestAnIDLeadsToItsHome(t *testing.T) {
	g := NewWithT(t)
	home := Home{Pod: PodTag("uid"), Engine: NewEngineTag()}
	id := home.NewResponseID()
	g.Expect(HomeOf(id)).To(Equal(home))
	g.Expect(len(id)).To(BeNumerically("<=", 64))
	g.Expect(home.NewResponseID()).NotTo(Equal(id))
}

func FuzzHomeOf(f *testing.F) {
	id := Home{Pod: PodTag("uid"), Engine: NewEngineTag()}.NewResponseID()
	for _, seed := range []string{id, "", "resp_8f3a1b2c4d5e6f70", id + "0", id[:30] + "/../" + id[34:], id[:60] + "\n"} {
		f.Add(seed)
	}
	ours := regexp.MustCompile(`\Aresp_[0-9a-f]{56}\z`)
	f.Fuzz(func(t *testing.T, id string) {
		if home := HomeOf(id); (home != Home{}) != ours.MatchString(id) {
			t.Errorf("%q has the home %+v", id, home)
		}
	})
}

func FuzzWithResponseID(f *testing.F) {
	for _, seed := range []string{"{}", "\ufeff { \n} \r\n", `{"request_id":"mine"}`, `{"a":{"b":"{"}}`, `{"a":"}"} `} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := readJSONFields(body); err != nil {
			return
		}
		kept, added := WithResponseID(body, "id")
		var want, got map[string]any
		if json.Unmarshal(bytes.TrimPrefix(body, byteOrderMark), &want) != nil {
			return
		}
		g := NewWithT(t)
		want["request_id"] = "id"
		g.Expect(json.Unmarshal([]byte(string(bytes.TrimPrefix(kept, byteOrderMark))+added), &got)).To(Succeed())
		g.Expect(got).To(Equal(want))
	})
}

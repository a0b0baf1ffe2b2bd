package convert

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

const groupPath = "spec.leaderWorkerTemplate"

// groupSpec has what is converted of a LeaderWorkerSet's template.
type groupSpec struct {
	Size   int32                   `json:"size"`
	Leader *corev1.PodTemplateSpec `json:"leaderTemplate"`
	Worker corev1.PodTemplateSpec  `json:"workerTemplate"`
	Claims []any                   `json:"volumeClaimTemplates"`
}

// group converts a LeaderWorkerSet, and reports whether it runs vLLM.
func (c *conversion) group(group *groupSpec) bool {
	c.nodes = cmp.Or(group.Size, 1)
	if c.nodes < 1 || c.nodes > maxNodes {
		c.refuse(groupPath+".size", "must be from 1 to %d", maxNodes)
	}
	if len(group.Claims) > 0 {
		c.refuse(groupPath+".volumeClaimTemplates", "has no place in a ModelDeployment; use ephemeral volumes, or a claim that many nodes can mount")
	}
	if group.Leader == nil {
		return c.carryTemplate(&group.Worker, groupPath+".workerTemplate.")
	}
	if c.nodes > 1 {
		c.removeRay(&group.Leader.Spec)
	}
	if !c.carryTemplate(group.Leader, groupPath+".leaderTemplate.") {
		return false
	}
	if !c.isRefused() && c.nodes > 1 {
		c.checkWorker(&group.Worker)
	}
	c.noteAll(Change, differences(groupPath+".workerTemplate", get(c.fields, groupPath+".leaderTemplate"), get(c.fields, groupPath+".workerTemplate")),
		"differs from the leader's, and every pod of a group is now made from the leader's template; add to spec.template what the workers need")
	return true
}

// checkWorker refuses a group whose pods cannot all be made from one template.
func (c *conversion) checkWorker(template *corev1.PodTemplateSpec) {
	worker := &conversion{object: c.object, in: c.in, templatePrefix: groupPath + ".workerTemplate.", pod: &template.Spec}
	if i := slices.IndexFunc(worker.pod.Containers, func(k corev1.Container) bool { return usesRay(&k) }); c.removedRay && i >= 0 {
		worker.engine, worker.enginePath = &worker.pod.Containers[i], worker.inPod(fmt.Sprintf("containers[%d]", i))
	} else if launch, runsVLLM := worker.findEngine(); launch == nil {
		if !runsVLLM {
			c.refuse(groupPath+".workerTemplate", "does not start vLLM, as every pod of a group must")
		}
		return
	}
	if gpus := gpusOf(worker.engine); gpus.CmpInt64(int64(*c.model.Spec.GPUs)) != 0 {
		c.refuse(worker.inEngine("resources"), "has another number of GPUs than the leader, and every pod of a group gets the same")
	}
}

// differences returns the paths at which two JSON values differ.
func differences(path string, a, b any) (paths []string) {
	aFields, aIsMap := a.(map[string]any)
	bFields, bIsMap := b.(map[string]any)
	aItems, _ := a.([]any)
	bItems, _ := b.([]any)
	switch {
	case reflect.DeepEqual(a, b):
	case aIsMap && bIsMap:
		all := maps.Clone(aFields)
		maps.Copy(all, bFields)
		for _, name := range slices.Sorted(maps.Keys(all)) {
			paths = append(paths, differences(path+"."+name, aFields[name], bFields[name])...)
		}
	case len(aItems) > 0 && len(aItems) == len(bItems) && reflect.ValueOf(aItems[0]).Kind() == reflect.Map:
		for i := range aItems {
			paths = append(paths, differences(fmt.Sprintf("%s[%d]", path, i), aItems[i], bItems[i])...)
		}
	default:
		paths = []string{path}
	}
	return paths
}

// takeNodes sets spec.nodes. It accepts several nodes only for a LeaderWorkerSet that runs on vLLM's own
// executor.
func (c *conversion) takeNodes(given settings) {
	count := ""
	if nodes := given["--nnodes"]; nodes != nil {
		count, _ = c.vars.resolve(nodes[0].text)
	}
	number, err := strconv.Atoi(count)
	switch {
	case given.has("--headless"):
		c.refuse("--headless", "makes this pod a follower, with no HTTP server; give a LeaderWorkerSet whose leader has one, or write a ModelDeployment with spec.nodes")
	case c.nodes == 1 && given.has("--nnodes") && number != 1:
		c.refuse("--nnodes", "makes this pod one part of an engine; give a LeaderWorkerSet, or write a ModelDeployment with spec.nodes")
	case c.nodes > 1 && !given.has("--nnodes") && !c.removedRay:
		c.refuse("--nnodes", "is missing, so the group does not run on vLLM's own executor, the only one that spec.nodes covers")
	case c.nodes > 1 && err == nil && number != int(c.nodes):
		c.refuse("--nnodes", "is %d, but the group has %d pods", number, c.nodes)
	case c.nodes > 1:
		c.model.Spec.Nodes = c.nodes
	}
	c.noteAll(Detail, slices.DeleteFunc([]string{"--nnodes", "--node-rank", "--master-addr"}, func(name string) bool { return !given.has(name) }),
		"left out: Catnap sets this for each pod, from spec.nodes")
}

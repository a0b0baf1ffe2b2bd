resources:
- operator.yaml
- gateway.yaml

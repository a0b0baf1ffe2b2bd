resources:
- operator/role.yaml
- gateway/role.yaml
- accounts.yaml
- metrics.yaml
- users.yaml

# mcp-relay as one pod. docs/guides/container.md explains it, and says what has been run.
apiVersion: v1
kind: ConfigMap
metadata: { name: mcp-relay }
data:
  relay.json: |
    { "publicUrl": "https://mcp.example.com", "auth": { "portal": {} }, "defaultServer": "all", "audit": true }
  default.json: |
    { "mcpServers": { "memory": { "command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"] } } }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: mcp-relay }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 10Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: mcp-relay }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector: { matchLabels: { app: mcp-relay } }
  template:
    metadata: { labels: { app: mcp-relay } }
    spec:
      hostUsers: false
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: mcp-relay
          image: images.example.com/mcp-relay
          # The network of your pods, of which the policy below lets only the ingress in.
          args: [--trust-proxy, 10.0.0.0/8, --metrics-listen, "0.0.0.0:9180"]
          ports:
            - { name: http, containerPort: 8000 }
            - { name: metrics, containerPort: 9180 }
          readinessProbe: { httpGet: { path: /healthz, port: http } }
          # Not /healthz, which also fails while the relay drains.
          livenessProbe: { tcpSocket: { port: http } }
          resources: { limits: { memory: 4Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
            # The servers' sandboxes need these three.
            procMount: Unmasked
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /data/config }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: mcp-relay }
        - name: config
          configMap:
            name: mcp-relay
            items:
              - { key: relay.json, path: relay.json }
              - { key: default.json, path: pools/default.json }
---
apiVersion: v1
kind: Service
metadata: { name: mcp-relay }
spec:
  selector: { app: mcp-relay }
  ports: [{ name: http, port: 80, targetPort: http }]
---
# Put in the namespaces of your ingress controller and of your scraper. The metrics ask for no token.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: mcp-relay }
spec:
  podSelector: { matchLabels: { app: mcp-relay } }
  ingress:
    - ports: [{ port: http }]
      from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ingress } } }]
    - ports: [{ port: metrics }]
      from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]

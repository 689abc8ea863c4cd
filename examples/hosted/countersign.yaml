# Tools that the agent's own program runs. The gate decides, records and scrubs.
hosted_tools:
  read_ticket:
    description: Returns a support ticket, which a customer wrote.
    risk: read
    output: untrusted
    input_schema:
      type: object
      required: [id]
      properties:
        id: {type: integer}
  send_email:
    description: Sends an email.
    risk: external
    output: trusted
    destinations: [to]
    input_schema:
      type: object
      required: [to, body]
      properties:
        to: {type: string, format: email}
        body: {type: string, maxLength: 10000}

openapi: 3.1.0
info: { title: Animal Shelter, version: 1.0 }
servers:
  - url: http://shelter.example/v1
  - url: https://{region}.shelter.example/v1/
    variables: { region: { default: eu } }
security:
  - key: []
x-found: &found
  200:
    description: The animal.
    content:
      application/xml: { schema: { $ref: "#/components/schemas/Animal" } }
      application/json: { schema: { $ref: "#/components/schemas/Animal" } }
paths:
  /animals:
    get:
      operationId: findAnimals
      summary: Find animals.
      parameters:
        - { name: tags, in: query, schema: { type: array, items: { type: string } } }
        - { name: ids, in: query, explode: false, schema: { type: array, items: { type: integer } } }
        - { name: page, in: query, schema: { type: integer } }
      responses:
        200:
          description: A page.
          content: { application/json: { schema: { type: array, items: { $ref: "#/components/schemas/Animal" } } } }
    post:
      operationId: addAnimal
      requestBody: { $ref: "#/components/requestBodies/Animal" }
      responses:
        <<: *found
        422: { description: Refused. }
  /animals/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get: { operationId: getAnimal, security: [], responses: *found }
    post:
      operationId: renameAnimal
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: { type: object, required: [name], properties: { name: { type: string }, note: { type: string } } }
      responses: *found
    delete:
      operationId: removeAnimal
      parameters:
        - { name: X-Reason, in: header, schema: { type: string } }
        - { name: x-key, in: header, schema: { type: string } }
      responses: { 204: { description: Gone. } }
  /animals/{id}/photo:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getPhoto
      responses:
        200: { description: It., content: { image/png: {} } }
    put:
      operationId: replacePhoto
      requestBody: { content: { image/png: {} } }
      responses: *found
    post:
      operationId: addPhoto
      requestBody:
        content:
          multipart/form-data:
            schema:
              required: [photo]
              properties: { caption: { type: string }, photo: { contentMediaType: application/octet-stream } }
      responses: *found
components:
  securitySchemes:
    key: { type: apiKey, in: header, name: X-Key }
  parameters:
    id: { name: id, in: path, required: true, schema: { type: integer, format: int64 } }
  requestBodies:
    Animal:
      required: true
      content:
        application/xml: { schema: { $ref: "#/components/schemas/Animal" } }
        application/json: { schema: { $ref: "#/components/schemas/Animal" } }
  schemas:
    Unused: { type: string }
    Animal:
      type: object
      required: [id, name]
      xml: { name: animal }
      properties:
        id: { type: integer, readOnly: true }
        name: { type: string, examples: [Rex] }
        chipped: { type: [string, "null"], enum: [yes, no, ~] }
        weight: { type: number, exclusiveMinimum: 0, maximum: 99.90 }
        mother: { $ref: "#/components/schemas/Animal" }

# How chest radiograph reports word their findings, as regular expressions.
# {name} stands for one of the parts, and a line break inside a pattern stands for nothing.

parts:
  gone: '(?:resolved|cleared|disappeared|gone|removed|discontinued)'
  wholly: '(?:complete|ful|entire|total|essential|apparent|subsequent)ly'
  partly: |-
    (?:near(?:ly)?|almost|partial(?:ly)?|partly|incomplete(?:ly)?|largely|mostly|some|slight(?:ly)?|further
    |continued|not(?: yet)?|\w{1,8}n't|no|without)(?:[ -](?:complete|total|full|entire|interval|been)(?:ly)?){0,2}
  any_finding: '(?:findings?|abnormalit(?:y|ies)|disease|process|pathology)'
  # In "no findings [to suggest] pneumonia" and "no disease [or] effusion", the "no" denies what follows.
  qualified: |-
    ,? (?:(?:is|are|seen|identified|present|that|which|would|\w+ive|\w+ent|\w+ible|\w+ing|typical
    |suspicious) ){0,3}(?:to|of(?! note| concern| significance| the )|for|with|such as|like|including|suggest\w*
    |indicat\w+)\b|(?:,[^.;:\n]{1,80}?)?,? n?or\b(?! (?:acute )?{any_finding})
  outside_the_lung: '(?:breast|thyroid|neck|axillary|abdominal|renal|adrenal|hepatic|muscle|body|bone|bony|sclerotic|lytic|metallic)'
  hardware: '(?:wires?|leads?|screws?|rods?|hardware)'
  lung: '(?:lungs?|lobes?|lobar|lingular?|(?:sub)?segmental|[rl][uml]l)'
  enlargement: '(?:enlargement|prominence|widening|dilat(?:at)?ion|increased? (?:in )?(?:the )?size)'
  large: '(?:enlarged|large|big|dilated|prominent|widened|increased(?! (?:den|opac)))'
  outline: '(?: (?:size|silhouettes?|shadow|contours?|outline|diameter|ratio))'
  heart: '(?:heart|cardiac|cardiopericardial|cardiothoracic|cardio-?mediastinal)'
  mediastinum: '(?:mediastinum|mediastinal{outline})'
  # What can stand between a part and what is said of it: "the heart [is again not markedly] enlarged".
  said: |-
    (?:, which)?(?::? (?:is|are|was|has|have|be|been|become|does|appears?|looks?|seems?|remains?|continues|measures
    |to|at|least|in|of|size|and|or|but|also|again|still|now|not|no|longer|\w+n't|may|might|could|perhaps|noted|seen
    |stable|unchanged|shows?|mild|moderate|severe|marked|borderline|somewhat|very|quite|too|a|bit|little|more|\w+ly
    |x+|(?:the )?(?:top|upper(?: limits?)?(?: of)?) normal)\b){0,8}?:?[ ]

# Matched in lower case. Where a pattern has a group, that alone is the mention, so that a "not" before it is still
# read. The wording that starts first wins, and then the one that is listed first.
wordings:
  <unrelated>:
    - '(?:pericardial|joint) effusions?'
    - '(?:subcutaneous|soft[ -]tissue|surgical|mediastinal|chest wall) (?:emphysema|o?edema)'
    - 'mass(?:[ -]effect|[ -]?like)'
    - '{outside_the_lung} (?:mass(?:es)?|nodules?|opacit(?:y|ies))'
    - 'cystic fibrosis|(?:variations?|differences?) in opacity'
    - '(?:{hardware}|catheter){said}(fractured?)'
    - '(fracture[sd]?)(?= (?:(?!and|with)\w+ ){0,6}?{hardware}\b)'
  <normal>:
    - 'normal|unremarkable|clear lungs|lung(?:s| fields) (?:are|appear) clear(?! of)'
    - 'nothing (?:acute|abnormal)'
    - |-
      (?:no|negative for) (?:(?:(?:evidence|signs?) (?:of|for)|any?|acute|active|significant|obvious|abnormal
      |visible|apparent|definite|radiographic|cardiopulmonary|cardiac|(?:intra)?thoracic|pulmonary|pleural|chest
      |or),? ){0,8}{any_finding}(?!{qualified})
  atelectasis:
    - 'atelecta(?:s[ie]s|tic)'
    - '{lung}{said}(collapsed?)'
    - '(collapsed?)(?= (?:\w+ ){0,5}?{lung}\b)'
  cardiomegaly:
    - '(?:borderline )?cardiomegaly'
    - '(?:borderline )?{heart}{outline}? (?:enlargement|prominence)|increase in (?:the )?{heart}{outline}'
    - |-
      (?:borderline )?(?:{large}|{enlargement} of(?: the)?|globular) (?:heart(?! failure)
      |{heart}{outline}){outline}?
    - 'borderline (?:heart|cardiac){outline}'
    - |-
      (?:heart|{heart}{outline}){outline}?(?: and (?:the )?{mediastinum})?{said}((?:borderline )?(?:{large}
      |enlargement|larger than normal)|borderline|(?:above|exceeds) normal)(?! (?:and tortuous )?(?!and|with)
      (?:\w+ )?(?:aort|pulm|hil|medias|vasc|inters|left|right|pleur|effus))
  enlarged cardiomediastinum:
    - '(?:mediastinal|paratracheal) (?:widening|enlargement|prominence)'
    - '(?:{large}|wide|{enlargement} of(?: the)?) (?:(?:upper|superior|right|left) ){0,2}{mediastinum}'
    - '{mediastinum}{said}({large}|wide)'
  pleural effusion:
    - '(?:pleural )?effusions?|pleural fluid|(?:hydro|ha?emo)thorax'
    - '(fluid)(?= (?:\w+ ){1,4}?pleural (?:spaces?|cavity)\b)'
  pneumothorax:
    - '(?:hydro|ha?emo)?-?pneumothora(?:x|ces|xes)|ptx|pleural air'
  pneumonia:
    - '(?:broncho)?pneumoni(?:as?|c)'
  consolidation:
    - 'consolidat(?:ions?|ive|ed)'
  edema:
    - '(?:pulmonary )?o?edema'
  infiltration:
    - 'infiltrat(?:es?|ions?)'
  lung opacity:
    - '(?:lung )?opaci(?:ty|ties|fications?)'
    - '(?:air[ -]?space|alveolar) (?:disease|process)|haziness'
  nodular opacity:
    - 'nodular opacit(?:y|ies)'
  nodule:
    - 'nodules?|(?:fibro|reticulo)-?nodular'
  mass:
    - 'mass(?:es)?'
  lung lesion:
    - '(?:lung|pulmonary|cavitary) lesions?'
  emphysema:
    - 'emphysema(?:tous)?'
  fibrosis:
    - 'fibro(?:sis|tic)'
  pleural thickening:
    - '(?:pleural(?:[ -]parenchymal)?|pleuroparenchymal|fissural) (?:\w+(?:/| and | or ))?thickening'
    - 'thickened (?:pleura|fissures?)|thickening (?:of|in|along) the (?:\w+ ){0,2}?(?:pleura|fissures?)'
    - '(?:pleural|apical) cap(?:ping)?|fibrothorax'
    - 'pleura{said}(thickened)'
  hernia:
    - 'hernias?'
  fracture:
    - 'fracture[sd]?|broken (?:ribs?|clavicle)'
  support devices:
    - 'support (?:devices?|lines|apparatus)|devices?|tubes?|tubing|drains?|tracheostomy|ett|ngt'
    - 'catheters?|picc|(?:medi|chemo)?port|port-?a-?cath(?:eter)?|(?:central|venous|jugular|subclavian|ij) lines?'
    - '(tips?)(?= (?:\w+ ){0,8}?(?:svc|cava|cavoatrial|atrial|atrium|carina|stomach)\b)'
    - 'pacemaker|pacer|defibrillator|a?icd|generator|(?:neuro)?stimulator'
    - '(?:pacing|cardiac|monitor|monitoring|ekg|ecg|atrial|ventricular) leads?'
    - '(?:prosthetic|mechanical) (?:\w+ )?valves?|valve (?:replacement|prosthesis)'

# The other names under which a table may list a finding, in order of preference.
listed_as:
  pleural effusion: [effusion]
  edema: [pulmonary edema]
  infiltration: [infiltrate, lung opacity, opacity]
  lung opacity: [opacity, airspace opacity]
  nodular opacity: [lung opacity, opacity, nodule]
  nodule: [lung nodule, pulmonary nodule, lung lesion]
  mass: [lung mass, lung lesion]
  pleural thickening: [pleural other]
  fibrosis: [pulmonary fibrosis]

# The findings that other parts of the body have too.
anywhere: [edema, fibrosis, fracture, hernia, infiltration, mass, nodular opacity, nodule, pleural effusion]

# Radiologists' words that set a stance, from before a finding and from after it. A neutral one only seems to.
before:
  neutral: |-
    {partly} (?:(?:resolution|clearing|clearance) of|{gone})|(?:no|without) (?:\w+ ){0,2}?(?:changes? in
    |worsening of|progression of)|not (?:\w+ly )?(?:changed|improved)
  POSSIBLE: |-
    question(?: of)?|potential(?:ly)?|query|equivocal|suspicion (?:for|of)|(?:concern|worrisome) for|suspect
    |suggestive of|suggesting|consider|less likely|(?:appropriate|right|correct|proper) clinical \w+
  RAISED: |-
    (?:assessment|evaluation|correlat\w+|sensitiv\w+|insensitive|monitor|risk)(?: clinically)? for|(?:limits?
    |limiting|limited|precludes?) (?:the )?(?:assessment|evaluation) of|risk of|to (?:identify|detect|rule-out)
    |for (?:the )?(?:evaluation|detection) of
  DENIED: '(?:resolution|clearing|clearance|disappearance|removal)(?: of)?|cleared|removed|nothing'
after:
  neutral: |-
    {partly} {gone}|not (?:\w+ )?(?:seen|present|evident|visible) (?:previously|before|on (?:the )?(?:prior
    |previous|earlier))
  POSSIBLE: |-
    (?:difficult|hard|impossible) to (?:\w+ly )?(?:exclude|rule out)|(?:is|are|be|remains?) (?:also )?(?:an? )?
    (?:\w+ )?(?:possibility|consideration|considered|questioned)|(?:in|on) the differential|suspected$|(?:may|might
    |could) (?:also )?have (?:a similar|this) appearance
  RAISED: |-
    (?:may|might|can|could) (?:not be (?:seen|visible|apparent|evident|demonstrated)|be missed)|is (?:\w+ )?
    (?:limited(?! to)|suboptimal|(?:difficult|hard) to (?:assess|evaluate|determine))
  DENIED: |-
    (?:has|have|had|is|are|was|were)(?: (?:been|now|since|all|also|{wholly})){0,3} {gone}|(?:cleared|gone)$
    |not (?:well|as well) (?:seen|visuali[sz]ed|appreciated)|no longer

# What asserts nothing of this film, and is taken out in this order. Case is ignored.
asides:
  # The sections that say why the film was taken, what else it might show, or what to do next, with their lists.
  - |-
    \b(?:indications?|history|reason for (?:the )?\w+|comparisons?|context|differentials?|recommend\w+|next steps
    |advice|follow-up|(?:look|check|watch) for|considerations?|limitations?|disclaimer|(?:possible|potential) \w+
    |possibilities)(?: [\w/ ]{1,30}?)? ?:
    (?:(?:\n(?![^\n]{0,20}(?:findings|impression|conclusion)s?:)(?:[-•]|\d\d?[.)]) [^\n]*)++|\s?[^.:\n]*)
  # "Opacities/Infiltrates:" only says what comes next, unless that is how they have changed.
  - |-
    ^(?:[-•] |\d\d?[.)] )?[\w -]{1,30}(?:/|,| or | and )[\w /,-]{1,60}:
    (?! (?:unchanged|stable|improv|worse|present|yes))
  # So does "Effusion:", if what follows is in doubt.
  - |-
    ^(?:[-•] |\d\d?[.)] )?[\w -]{1,40}:
    (?=\s[^.,\n]{0,120}?\b(?:may|might|could|can|cannot|possibl[ey]|difficult|if|there (?:is|are) no)\b)
  # A sentence on what others say, or on what a reader would do.
  - |-
    (?:^|(?<=[.!?] ))(?!I agree)(?:[^.\n]|\.\d){0,300}?
    \b(?:CNN|classifier|(?:the|this|AI) model|predict(?:s|ed|ions?)|ground truth
    |training|dataset|disagree|(?:note|request|referral) (?:says|states)
    |(?:radiologist|doctor|physician) (?:would|will|can|should))\b(?:[^.\n]|\.\d)*+
  # The rest of a sentence that gives examples, advice or what is true of any patient.
  - |-
    (?:\be\.g\.|\b(?:for (?:example|instance)|to (?:\w+ly )?(?:diagnose|confirm|differentiate|distinguish)|watch for
    |(?:common|typical|classic|key|frequent) (?:sign|finding|feature|cause|indicator)s? (?:of|in)|hallmark of|note any
    |can (?:find|detect|show|cause|indicate|occur|be (?:seen|caused|a sign))|(?:insufficient|not enough) to
    |too (?:\w+ ){1,4}to (?:\w+ly )?(?:see|tell|identify|detect|assess)
    |(?:typically|commonly|often|usually) (?:associated with|seen in))\b)[^.)\n]*
  - '\b(?:conditions|factors|causes|reasons|considerations),? (?:such as|like|includ(?:e|ing))\b[^.\n]*'
  # A prompt's list of what to describe.
  - '^- [\w ]{1,30} \([\w ]+(?:, [\w ]+){2,9}\)$'
  # In a denied list, a clause would otherwise seem to open a new statement.
  - '(?<=s) (?:that|which) would (?:suggest|indicate)\b[^.\n]*'

# The medical terms that short answers are compared by. Case, plurals, hyphens and British spelling are ignored.

# Each term, with its other names. Terms of one kind are rivals: a reply that names two has not chosen.
kinds:
  side: {left: [lt, 左], right: [rt, 右], bilateral: [both, left and right, right and left, both sides, 双, 两], center: [central, centrally, midline, 中心]}
  level: {upper: [superior, top, 上], middle: [mid, 中], lower: [inferior, bottom, 下]}
  depth: {anterior: [front, ventral, 前], posterior: [back, dorsal, 后]}
  modality:
    ct: [computed tomography, computerized tomography, computerised tomography, computed axial tomography, cat scan]
    mri: [magnetic resonance, magnetic resonance imaging, magnetic resonance image, mr, 核磁共振, 磁共振]
    xray: [x ray, xr, radiograph, radiography, plain film, roentgenogram, X光, X射线, X线]
    ultrasound: [ultrasonography, sonography, sonogram, us, 超声]
    pet: [positron emission tomography]
    mammogram: [mammography]
  sequence:
    t1: [t1w, t1wi]
    t2: [t2w, t2wi]
    flair: [fluid attenuated inversion recovery]
    dwi: [diffusion, diffusion weighted imaging]
    adc: [apparent diffusion coefficient]
  contrast:
    contrast: [contrast enhanced, post contrast]
    noncontrast: [non contrast, without contrast, no contrast, unenhanced, non enhanced, non contrast enhanced]
  plane: {axial: [transverse, transaxial, horizontal, 横断面], coronal: [frontal plane, 冠状面], sagittal: [saggital, 矢状面], oblique: []}
  projection: {pa: [posteroanterior, postero anterior, posterior anterior], ap: [anteroposterior, antero posterior, anterior posterior], lateral view: [lateral projection]}
  posture: {supine: [], prone: [], upright: [erect, standing], decubitus: []}
  region:
    head: [cranial, cranium, skull, 头]
    neck: [cervical, 颈, 脖子]
    chest: [thorax, hemithorax, thoracic, 胸]
    abdomen: [abdominal, belly, 腹]
    pelvis: [pelvic, 盆腔, 骨盆]
  system:
    respiratory: [呼吸]
    digestive: [gastrointestinal, gi, alimentary, 消化]
    cardiovascular: [circulatory, 循环]
    nervous: [neurological, neurologic, neuro, 神经]
    urinary: [泌尿]
    musculoskeletal: [msk]
    endocrine: []
    reproductive: []
    lymphatic: []
  organ:
    brain: [cerebral, cerebrum, intracranial, 脑, 大脑]
    cerebellum: [cerebellar, 小脑]
    brainstem: [brain stem, 脑干]
    spinal cord: [脊髓]
    spine: [spinal, vertebral column, spinal column, backbone]
    eye: [ocular, eyeball, 眼, 眼睛]
    thyroid: [甲状腺]
    trachea: [tracheal, windpipe, 气管]
    lung: [pulmonary, 肺]
    heart: [cardiac, 心脏]
    aorta: [aortic, 主动脉]
    breast: [mammary]
    esophagus: [esophageal, 食管, 食道]
    stomach: [gastric, 胃]
    liver: [hepatic, 肝]
    gallbladder: [gall bladder, 胆囊]
    pancreas: [pancreatic, 胰腺]
    spleen: [splenic, 脾]
    kidney: [renal, 肾]
    adrenal: [suprarenal]
    bowel: [intestine, intestinal, gut]
    small bowel: [small intestine, 小肠]
    duodenum: [duodenal, 十二指肠]
    colon: [colonic, large bowel, large intestine, 结肠]
    appendix: [appendiceal]
    rectum: [rectal, 直肠]
    ureter: [ureteral]
    bladder: [urinary bladder, 膀胱]
    prostate: [prostatic]
    uterus: [uterine, womb, 子宫]
    ovary: [ovarian]
    testis: [testes, testicle, testicular]
  lobe: {frontal: [], parietal: [], temporal: [], occipital: []}
  vessel: {artery: [arterial], vein: [venous]}
  substance: {air: [gas], fluid: [liquid], fat: [adipose, adipose tissue, fatty], blood: [], bone: [bony, osseous], calcium: [calcification, calcified]}
  disease:
    pneumonia: [肺炎]
    pneumothorax: [ptx, 气胸]
    effusion: [积液]
    atelectasis: [atelectatic, 肺不张]
    edema: [edematous, swelling, 水肿]
    emphysema: [emphysematous]
    fibrosis: [fibrotic]
    tuberculosis: [tb]
    tumor: [neoplasm, neoplastic, 肿瘤]
    cancer: [malignancy, malignant tumor, 癌]
    carcinoma: []
    adenocarcinoma: []
    lymphoma: []
    metastasis: [metastatic, mets]
    cyst: [cystic]
    abscess: []
    infarct: [infarction, infarcted, ischemic stroke]
    hemorrhage: [hemorrhagic, bleed, bleeding, 出血]
    embolism: [embolus]
    aneurysm: []
    fracture: [broken, 骨折]
    stone: [calculus, 结石]
  density:
    hyperdense: [high density, hyperattenuating, high attenuation, increased density, radiopaque, 高密度]
    hypodense: [low density, hypoattenuating, low attenuation, decreased density, radiolucent, 低密度]
    isodense: [isoattenuating]
  signal: {hyperintense: [high signal, high intensity, hyperintensity], hypointense: [low signal, low intensity, hypointensity], isointense: []}
  color: {white: [bright, 白], black: [dark, 黑], gray: [grey, 灰], red: [], blue: [], yellow: [], pink: [], purple: [], brown: [], green: []}
  shape: {round: [circular, circle, spherical, 圆形], oval: [ovoid, elliptical, 椭圆], irregular: [不规则]}
  comparison: {larger: [bigger, biggest, largest], smaller: [smallest]}
  size: {enlarged: [enlargement, increase in size, increased in size], small: [shrunken]}
  course: {acute: [], subacute: [], chronic: []}
  nature: {benign: [], malignant: []}
  sex: {male: [man], female: [woman]}

# Other names of terms that have no rivals, and names that stand for several terms.
same:
  chest xray: [cxr]
  ct angiography: [cta, ct angiogram]
  ecg: [ekg, electrocardiogram]
  enlarged heart: [cardiomegaly, large heart, big heart, 心脏肥大]
  enlarged liver: [hepatomegaly]
  enlarged spleen: [splenomegaly]
  right upper lobe: [rul]
  right middle lobe: [rml]
  right lower lobe: [rll]
  left upper lobe: [lul]
  left lower lobe: [lll]
  right upper quadrant: [ruq]
  right lower quadrant: [rlq]
  left upper quadrant: [luq]
  left lower quadrant: [llq]
  superior vena cava: [svc]
  inferior vena cava: [ivc]
  middle cerebral artery: [mca]
  anterior cerebral artery: [aca]
  posterior cerebral artery: [pca]
  internal carotid artery: [ica]
  abdominal aortic aneurysm: [aaa]
  cerebrospinal fluid: [csf]
  central nervous system: [cns]
  pulmonary embolism: [pe]
  myocardial infarction: [mi, heart attack]
  congestive heart failure: [chf]
  chronic obstructive pulmonary disease: [copd]
  subarachnoid hemorrhage: [sah]
  subdural hematoma: [sdh]
  small bowel obstruction: [sbo]
  liver cell carcinoma: [hcc, hepatocellular carcinoma]
  kidney cell carcinoma: [rcc]
  gallbladder stone: [gallstone, cholelithiasis]
  kidney stone: [nephrolithiasis]
  deep vein thrombosis: [dvt]
  acute respiratory distress syndrome: [ards]
  interstitial lung disease: [ild]
  idiopathic lung fibrosis: [ipf]
  ground glass opacity: [ggo]
  coronary artery disease: [cad]
  chronic kidney disease: [ckd]
  urinary tract infection: [uti]
  inflammatory bowel disease: [ibd]
  transient ischemic attack: [tia]
  epidural hematoma: [edh, extradural hematoma]
  arteriovenous malformation: [avm]
  atrial fibrillation: [af, afib]
  multiple sclerosis: [ms]
  glioblastoma: [gbm, glioblastoma multiforme]
  squamous cell carcinoma: [scc]
  basal cell carcinoma: [bcc]
  ductal carcinoma in situ: [dcis]
  choroidal neovascularization: [cnv]
  diabetic macular edema: [dme]
  anterior cruciate ligament: [acl]
  common bile duct: [cbd]
  optical coherence tomography: [oct]
  echocardiogram: [echocardiography]
  stroke: [cva, cerebrovascular accident]
  hypertension: [htn, high blood pressure]
  pneumoperitoneum: [free intraperitoneal air]
  pleural effusion: [pleural fluid]
  clavicle: [collarbone, collar bone]
  scapula: [shoulder blade]
  sternum: [breastbone]
  patella: [kneecap]
  endotracheal tube: [ett, et tube]
  nasogastric tube: [ngt, ng tube]
  hematoxylin eosin: [h and e, hematoxylin and eosin]
  dyspnea: [shortness of breath, breathlessness, difficulty breathing]
  cardiopulmonary: [cardiorespiratory]
  hilum: [hila, hilar, hilus, perihilar]
  apex: [apical, apices]
  base: [basal, basilar]
  bilateral base: [bibasal, bibasilar]
  rib: [costal]
  breathe: [breathing, respiration]
  infiltrate: [infiltration]
  diaphragm: [hemidiaphragm, diaphragmatic, hemidiaphragmatic]
  femur: [femoral]
  ventricle: [ventricular]
  atrium: [atrial]
  opacity: [opacification, density]
  nodule: [nodular, 结节]
  lobe: [lobar, 叶]
  normal: [healthy, unremarkable]
  abnormal: [abnormality, unhealthy]
  not: [不, 没, 无, 非]
  or: [versus, vs, 或]
  and: [as well as, along with, 和, 与]
  is: [是, 位于, 在, 有]
  image: [图, 图片, 图像, 图中]
  the: [这, 该, 的, 张, 个, 部, 侧, 脏, 腔, 色]

# A narrower term, and all that it implies.
narrower:
  carcinoma: [cancer, tumor, mass, lesion, malignant]
  adenocarcinoma: [carcinoma, cancer, tumor, mass, lesion, malignant]
  cancer: [tumor, mass, lesion, malignant]
  lymphoma: [cancer, tumor, malignant]
  metastasis: [cancer, tumor, lesion, malignant]
  tumor: [mass, lesion]
  mass: [lesion]
  nodule: [lesion]
  cyst: [lesion]
  infarct: [stroke]
  small bowel: [bowel]
  colon: [bowel]
  duodenum: [small bowel, bowel]
  cerebellum: [brain]
  brainstem: [brain]
  frontal lobe: [brain]
  parietal lobe: [brain]
  temporal lobe: [brain]
  occipital lobe: [brain]
  brain: [head]
  ascending aorta: [chest]
  descending aorta: [chest]
  hydropneumothorax: [pneumothorax]
  upper lobe: [lung]
  middle lobe: [lung]
  lower lobe: [lung]
  t1: [mri]
  t2: [mri]
  flair: [mri, t2]
  dwi: [mri]
  mammogram: [xray]

# The signs and units that every parser compares in one form.
forms:
  positive: ['+', +ve, pos]
  negative: ['-', -ve, neg]
  mm: [millimeter, millimetre]
  cm: [centimeter, centimetre]
  ml: [milliliter, millilitre, cc]
  l: [liter, litre]
  μg: [microgram, mcg, ug]
  mg: [milligram]
  g: [gram]
  kg: [kilogram]
  year: [yr, yrs]
  '%': [percent]
  °: [degree]
  center: [centre]
  ≤: ['<=']
  ≥: ['>=']
  x: [×]
ordinals: {third: '3', fourth: '4', fifth: '5', sixth: '6', seventh: '7', eighth: '8', ninth: '9'}

# Words by what they do in a reply.
words:
  # They lead to a place.
  places: >-
    in on at within of into throughout along with to by from for as
  # They frame an answer, and add nothing to it.
  framing: >-
    a an the answer final it its this that these they there is are was were be been being can has have do does image
    imaging picture scan film study view shows shown showing seen visible present presence located appears seems looks
    using used taken obtained side sided area region shaped weighted includes contains depicts demonstrates reveals
    observed noted identified considered consistent most likely probably clearly patient significantly person human
    provided given case only just primarily mainly features visualizes represents represented belongs obtain create
    organ found displays indicates suggests typical suggestive indicative about approximately situated position cavity
    body part refers due called known type specifically particularly namely
  # So do these, though a question of yes or no may turn on one.
  filling: >-
    evident exhibits presents depicted captured performed visualized typically notable significant finding location
    appearance changes shadow underlying summary assessment analysis conclusion
  # A reply need not repeat these words of the answer.
  implied: >-
    a an the there is are it of in on at side sided scan image weighted area region cavity location
  # They may stand before a comma, without being one more thing in a list.
  describing: >-
    large small single multiple well defined mild moderate severe diffuse focal round rounded irregular
    bright dark solid heterogeneous homogeneous circumscribed
  # They deny, hedge or change what is claimed, even where they only repeat the question.
  reversing: >-
    no not non without absent free positive negative or situ star ↑ ↓ ? what where how why whether if
  # They do so unless the question has them.
  weakening: >-
    absence lack neither nor never unlikely rule ruled excluded except normal clear intact spared maybe perhaps may
    might could possibly possible potential potentially either such various several wrong incorrect unclear
    resolved history mimic mimicking

# The turns of phrase around an answer, as regular expressions. Case and line breaks are ignored.
phrases:
  # A greeting or disclaimer that opens a sentence.
  preamble: |-
    (?:(?:hello|absolutely|(?:good|great) question
    |sure|certainly|of course|okay|well|yes|no(?=, (?:it|this|the) )|so|therefore|thus|however|overall)\b[,!.]? ?
    |it (?:is (?:evident|clear|apparent|likely|reasonable to \w+)|appears|seems|can be \w+ed) that |(?:I|as an AI|while
    |although|it's (?:difficult|hard|not))\b[^.\n]{0,160}?, (?:but |however,? |(?=the |this |it ))|(?:based on
    |according to|looking at|given|upon|after \w+ing) [^,.\n]{0,80}, |(?:in|on|from) [^,.\n]{0,40}(?:imag(?:es?|ing)|pictures?|scans?
    |films?|x-?ray|radiograph|CT|MRI)[^,.\n]{0,12}, |I (?:think|believe|would say|can see|see)
    (?: that)? |specifically, (?=this (?:is|appears|seems) )|[-•] |1[.)] (?=[^\W\d]))*+
  # A sentence that claims nothing.
  no_claim: '(?:I(?:''| [a-z])|as an AI|let(?:''s| us| me)|please|to (?:determine|answer|identify))|\W*+\Z|.*\w\?\s*\Z'
  # "The chest X-ray shows…" does not claim that the answer is the chest.
  names_the_scan: |-
    (?:\A|(?<=\bin )|(?<=\bon ))(?:the|this) (?:chest|brain|head|abdominal|pelvic) (?=(?:images?|pictures?|scans?
    |films?|x-?ray|radiograph|CT|MRI)\b)
  # What makes a sentence, and not a member of a list.
  verb: |-
    \b(?:is|are|was|were|has|have|shows?|appears?|contains?|includes?|can|means|suggests?|indicates?)\b|
    (?<![\w-])(?:[\w-]++ ){5}\w
  # A denied answer, before the one that is meant.
  not_that_but: '\A[^,]*\bnot\b[^,]*?,? but\b(?! also)'
  # Where the claim ends and its explanation starts.
  elaboration: |-
    ,? (?:because|since|as (?:it|the|there|indicated|evidenced|shown|seen)|(?:characteri[sz]|evidenc|indicat)ed by
    |based on|rather than|instead of|compared|causing|but (?:further|additional|a definitive))\b
    |(?<!\bis)(?<!\bare)(?<!\bbe)(?<!likely),? due to\b|(?<=[\w)]), (?:which|where|while|whereas|with|meaning|also (?:known|called)
    |as(?! well)|not|an?(?= (?:\w+ ){4})|\w+ing(?= \w+ \w)|(?:\w+ly )?(?:used|located|seen|known|called|referred
    |filled|identifiable|taken|obtained|performed|supported|accompanied|associated|with)|(?:indicative|suggestive) of|consistent with
    |and (?:it|this|they))\b|(?<=\w) (?:that|which) (?:is used|uses|shows)\b|(?<=[a-z]) than\b(?! \.?\d)
    |(?:;| [-—]) (?=(?:\w+ ){3})
  # It gives what was seen another name, or a diagnosis.
  renaming: '\b(?:known as|called|referred to as|consistent with|(?:indicative|suggestive) of|indicating|suggesting)\b'
  # It leads to a narrower answer.
  narrowing: ',? \(?(?:more )?(?:specifically|particularly|namely|likely(?<=, likely))\b,?'
  # It leads to something that is only close by.
  neighbour: ',? \b(?:near|beside|next to|adjacent to|close to|behind|(?:under|below|above)(?= the))\b|(?:(?<=to the left)|(?<=to the right)) of\b'
  # A question that several things answer, and the first that a reply lists as present.
  asks_for_signs: '\bwhat (?:\w+ ){0,2}(?:signs|findings|features)\b'
  first_listed: |-
    \A(?:(?!\b(?:could|might|may (?:include|be|show)|can|would|possible|potential|typical|common|general|usual|no|not|look)(?:ly)?\b)
    [^\n]){0,400}:\n(?:1[.)]|[-•]) ([^:\n]{1,80})(?=[:\n])(?![^\n]*\b(?:if|no|not|absent)\b)
  # It picks one of several possibilities.
  favourite: '\bthe (?:most (?:likely|probable|common)|leading|main) (?:consideration|possibility) is '
  # It leads to a rival answer.
  second_guess: '\b(?:(?<!there )(?:could|may|might) also be(?! (?:seen|(?!considered|suspected|located|situated|interpreted)\w+ed)\b)|alternatively)\b'

# Each pattern is replaced, in this order, before a text is split into words.
respellings:
  '\b(\w{1,30})s/\1\b': '\1'  # organs/organ
  '\b(?:(?:less|fewer) than|under|below) (?=\.?\d)': '<'
  '\b(?:(?:more|greater) than|over|above) (?=\.?\d)': '>'
  '\b(?:at most|up to) (?=\.?\d)': '≤'
  '\bat least (?=\.?\d)': '≥'
  '\A(?:true|y)(?=\.?\Z)': 'yes'
  '\A(?:false|n)(?=\.?\Z)': 'no'
  'n''t\b|(?<=\bcan)not\b': ' not'
  '''s\b': ''
  '\b(\d)(?:st|nd|rd|th)\b': '\1'
  '\b([CTLS])(\d\d?)[-/]\1?(\d\d?)\b': '\1\2 \1\3'  # L4-5, L4/5 and L4-L5
  '(?<=[-+])/|、': ','  # ER+/PR-
  '/(?=(?:min|s|h|[dm]?l|kg|m2)\b)': ' per '
  '(?<!\d)(?<!\d )/|/(?! ?\.?\d)': ' or '
  '&': ' and '
  '\+\+\+': ' 3+'
  '\+\+': ' 2+'
  '(?<=\d) by (?=\d)': ' x '
  '(?<=\d),(?=\d\d?(?!\d))': ' comma '  # It may be a decimal comma.
  '(?<!\d)(?<!\d ):|:(?! ?\d)': ' '  # Only a ratio's colon is a word.
  '[\u4e00-\u9fff]': ' \g<0> '  # Chinese has no spaces.
